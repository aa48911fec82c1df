name: Stand-in for astral-sh/setup-uv
description: Names the uv that run.py found, and downloads nothing.
inputs:
  version: { description: Ignored. }
  require-checksums: { description: Ignored. }
  github-token: { description: Ignored. }
  enable-cache: { description: Ignored. }
  add-problem-matchers: { description: Ignored. }
  ignore-empty-workdir: { description: Ignored. }
outputs:
  uv-path:
    description: As in the real action.
    value: ${{ env.HIDDEN_UV }}
runs:
  using: composite
  steps:
    - shell: bash
      run: echo "The stand-in for setup-uv ran."
