"""Read a binary's host code: its sections, symbols and kernel stubs."""
