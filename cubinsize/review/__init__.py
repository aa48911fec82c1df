"""The review of a change: its budget check together with its diff."""
