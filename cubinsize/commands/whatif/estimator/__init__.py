"""Size estimation: applies edits to payloads in memory and recompresses them."""
