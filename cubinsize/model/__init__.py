"""The data model that all stages share: rows, metrics, snapshots and their derived indices."""
