"""The budget engine: parses, evaluates, updates and generates budget files."""
