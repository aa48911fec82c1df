name: Stand-in for actions/upload-artifact
description: Leaves the artifact in $SPOOL, from where run.py hands it to the fake GitHub.
inputs:
  name: { description: As in the real action. }
  path: { description: As in the real action. }
  archive: { description: As in the real action., default: "true" }
  retention-days: { description: Ignored. }
  if-no-files-found: { description: Ignored. }
outputs:
  artifact-url:
    description: As in the real action.
    value: ${{ steps.copy.outputs.url }}
runs:
  using: composite
  steps:
    - id: copy
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
        ARCHIVE: ${{ inputs.archive }}
      run: |
        if [ "$ARCHIVE" = true ]; then
          python3 -I -m zipfile --create "$SPOOL/$NAME" "$SOURCE"/*
        else
          NAME=$(basename "$SOURCE")
          cp "$SOURCE" "$SPOOL/$NAME"
        fi
        echo "url=$GITHUB_SERVER_URL/artifacts/$GITHUB_RUN_ID/$NAME" >> "$GITHUB_OUTPUT"
