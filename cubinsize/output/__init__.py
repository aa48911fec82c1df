"""Records -> text. A view describes a result once; a renderer draws that in one format."""
