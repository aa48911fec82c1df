"""Resolution of paths, directories, packages and archives to binaries, identified by content."""
