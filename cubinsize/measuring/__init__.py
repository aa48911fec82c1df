"""Measurement of images into a Snapshot. The expensive part runs in workers, in batches."""
