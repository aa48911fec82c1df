name: CUDA size comment
# This job has a token that can write. It checks out nothing, and runs nothing of the fork's.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [CUDA size]
    types: [completed]
permissions: {}
jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions: { contents: read, actions: read, pull-requests: write }
    steps:
      - uses: OWNER/cubinsize@main
        with: { mode: post }
