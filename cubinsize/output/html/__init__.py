"""The self-contained HTML pages: the treemap and the history chart."""
