"""Saving, loading and merging of snapshots."""
