"""The `history` command: the growth of a series of builds."""
