name: cubinsize
description: Hold CUDA binaries to a size and instruction budget, and say on each pull request what grew and why.
branding:
  icon: bar-chart-2
  color: green

inputs:
  paths:
    description: Binaries, wheels, directories or globs, one per line. By default, the budget file's `paths`.
    default: ""
  budget:
    description: The budget file. By default cubinsize.toml, if there is one.
    default: ""
  baseline:
    description: A snapshot or binaries to compare with, one per line, in place of the base commit's artifact.
    default: ""
  require-baseline:
    description: Fail if a limit on growth cannot be checked for want of a baseline.
    default: "false"
  fail:
    description: Set to false to report a broken budget without failing. Unreadable input always fails.
    default: "true"
  comment:
    description: auto (when something moved or failed), always or never.
    default: auto
  threshold:
    description: The change in size that starts a comment, as a percentage or a size.
    default: 1%
  kernel-threshold:
    description: The change in one kernel's instructions that starts a comment.
    default: 10%
  key:
    description: Names this job's snapshots and comment. By default the workflow file, job and matrix values.
    default: ""
  matrix:
    description: The matrix values that go into the default key. There is no need to set it.
    default: ${{ toJSON(matrix) }}
  commit:
    description: The full SHA that was built. By default the workspace's checkout, or else the event's commit.
    default: ""
  pull-request:
    description: The number of the pull request, where another event builds it. By default N on a branch pull-request/N.
    default: ""
  base:
    description: The branch or commit that the change is for; the merge base with it is compared with. By default the pull request's, or else the default branch.
    default: ""
  report:
    description: When to upload the HTML report. auto (for a comment or a broken budget), always or never.
    default: auto
  retention-days:
    description: How long to keep the artifacts. By default the repository's setting.
    default: ""
  token:
    description: Reads artifacts and commits, and writes the comment.
    default: ${{ github.token }}
  comment-author:
    description: The login that a GitHub App's token posts as, such as my-app[bot].
    default: ""
  mode:
    description: check, or post for the workflow_run job that comments on pull requests from forks.
    default: check

outputs:
  passed:
    description: true if the build is within its budget, whatever `fail` says.
    value: ${{ steps.prepare.outputs.passed }}
  violations:
    description: The number of kernels, templates and totals that break a limit.
    value: ${{ steps.prepare.outputs.violations }}
  file-bytes:
    description: The size of the binaries that hold device code.
    value: ${{ steps.prepare.outputs.file-bytes }}
  file-bytes-change:
    description: Its change; empty without a baseline.
    value: ${{ steps.prepare.outputs.file-bytes-change }}
  bytes:
    description: The size of the device code, uncompressed.
    value: ${{ steps.prepare.outputs.bytes }}
  bytes-change:
    description: Its change; empty without a baseline.
    value: ${{ steps.prepare.outputs.bytes-change }}
  instructions:
    description: The number of SASS instructions; empty if unknown.
    value: ${{ steps.prepare.outputs.instructions }}
  instructions-change:
    description: Its change; empty without a baseline.
    value: ${{ steps.prepare.outputs.instructions-change }}
  baseline-commit:
    description: The commit that was compared with, if any.
    value: ${{ steps.prepare.outputs.baseline-commit }}
  snapshot:
    description: The path of this build's snapshot.
    value: ${{ steps.prepare.outputs.snapshot }}
  comment-url:
    description: The address of the comment, if there is one.
    value: ${{ steps.publish.outputs.comment-url }}

runs:
  using: composite
  steps:
    # uv brings a Python where the job has none. setup-uv exports variables that would redirect
    # a uv of the job's own, so it runs only where there is none.
    - name: Look for uv
      id: find
      shell: bash
      run: echo "uv=$(command -v uv)" >> "$GITHUB_OUTPUT"

    - name: Get uv
      id: uv
      if: steps.find.outputs.uv == ''
      uses: astral-sh/setup-uv@36300bab3f61b84e19f32b6bd26b7897f3c7e951 # v10.4.2
      env:
        UV_NO_MODIFY_PATH: "1"
      with:
        version: 0.13.12 # the newest that this setup-uv has a checksum for
        require-checksums: true
        github-token: ""
        enable-cache: false
        add-problem-matchers: false
        ignore-empty-workdir: true

    - name: Install cubinsize
      id: install
      shell: bash
      env:
        CUBINSIZE_UV: ${{ steps.find.outputs.uv || steps.uv.outputs.uv-path }}
      run: bash "$GITHUB_ACTION_PATH/cubinsize/github/install.sh"

    - name: Measure, check and compare
      id: prepare
      shell: bash
      env:
        CUBINSIZE_PYTHON: ${{ steps.install.outputs.python }}
        CUBINSIZE_DIRECTORY: ${{ steps.install.outputs.directory }}
        CUBINSIZE_MATRIX: ${{ inputs.matrix }}
        CUBINSIZE_PATHS: ${{ inputs.paths }}
        CUBINSIZE_BUDGET: ${{ inputs.budget }}
        CUBINSIZE_BASELINE: ${{ inputs.baseline }}
        CUBINSIZE_REQUIRE_BASELINE: ${{ inputs.require-baseline }}
        CUBINSIZE_FAIL: ${{ inputs.fail }}
        CUBINSIZE_COMMENT: ${{ inputs.comment }}
        CUBINSIZE_THRESHOLD: ${{ inputs.threshold }}
        CUBINSIZE_KERNEL_THRESHOLD: ${{ inputs.kernel-threshold }}
        CUBINSIZE_KEY: ${{ inputs.key }}
        CUBINSIZE_COMMIT: ${{ inputs.commit }}
        CUBINSIZE_PULL_REQUEST: ${{ inputs.pull-request }}
        CUBINSIZE_BASE: ${{ inputs.base }}
        CUBINSIZE_REPORT: ${{ inputs.report }}
        # The prefix keeps the runner from translating it for a container.
        CUBINSIZE_HOST_WORKSPACE: host:${{ github.workspace }}
        CUBINSIZE_TOKEN: ${{ inputs.token }}
        CUBINSIZE_MODE: ${{ inputs.mode }}
        OPENBLAS_NUM_THREADS: "1"
      # -I keeps the workspace and the job's PYTHON* variables out of the import path.
      run: |
        "$CUBINSIZE_PYTHON" -I -X utf8 -m cubinsize.github prepare

    - name: Upload the snapshot
      id: upload
      if: steps.prepare.outputs.artifact != ''
      continue-on-error: true
      uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ steps.prepare.outputs.data }}
        retention-days: ${{ inputs.retention-days }}
        if-no-files-found: error

    - name: Upload its receipt
      id: receipt
      if: steps.prepare.outputs.receipt != '' && steps.upload.outcome == 'success'
      continue-on-error: true
      uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
      with:
        name: ${{ steps.prepare.outputs.receipt }}
        path: ${{ steps.prepare.outputs.receipt-data }}
        retention-days: ${{ inputs.retention-days }}
        if-no-files-found: error

    - name: Upload the report
      id: page
      if: steps.prepare.outputs.pages != ''
      continue-on-error: true
      uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
      with:
        name: cubinsize-reports # an upload without a zip goes by its file's name
        path: ${{ steps.prepare.outputs.pages }}
        archive: ${{ steps.prepare.outputs.zip-pages }}
        retention-days: ${{ inputs.retention-days }}
        if-no-files-found: error

    - name: Comment, and pass or fail
      id: publish
      shell: bash
      env:
        CUBINSIZE_PYTHON: ${{ steps.install.outputs.python }}
        CUBINSIZE_DIRECTORY: ${{ steps.install.outputs.directory }}
        CUBINSIZE_UPLOAD: ${{ steps.upload.outcome }}
        CUBINSIZE_PAGE_URL: ${{ steps.page.outputs.artifact-url }}
        CUBINSIZE_COMMENT_AUTHOR: ${{ inputs.comment-author }}
        CUBINSIZE_TOKEN: ${{ inputs.token }}
      run: |
        "$CUBINSIZE_PYTHON" -I -X utf8 -m cubinsize.github publish

    # A self-hosted runner cannot delete a directory that a container's root made.
    - name: Clean up
      id: clean
      if: always() && steps.install.outputs.directory != ''
      continue-on-error: true
      shell: bash
      env:
        CUBINSIZE_DIRECTORY: ${{ steps.install.outputs.directory }}
      run: rm -rf "$CUBINSIZE_DIRECTORY"
