"""The cost of one kernel or template, in detail."""
