"""One module per command: its result as a document, as JSON data and as CSV records."""
