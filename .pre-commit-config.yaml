# The hooks run the linters of the active environment, so their versions are those in pyproject.toml.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: unsupported
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy --strict cubinsize
        language: unsupported
        files: ^cubinsize/.*\.py$
        pass_filenames: false
      - id: lint-imports
        name: import contracts
        entry: lint-imports
        language: unsupported
        files: ^(cubinsize/.*\.py|pyproject\.toml)$
        pass_filenames: false
