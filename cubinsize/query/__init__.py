"""Selection, grouping and aggregation of a snapshot's rows, shared by the commands."""
