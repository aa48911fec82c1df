"""The GitHub Action. action.yml runs it as `python -m cubinsize.github`; see docs/action.md."""
