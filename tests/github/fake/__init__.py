"""A mock GitHub server on loopback, for the Action's tests and for scripts/act/run.py."""
