"""The command line: `main.py` is the entry point, and each command has a module."""
