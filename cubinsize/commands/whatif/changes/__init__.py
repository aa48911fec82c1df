"""The build changes that `whatif` predicts. `registry.py` lists them."""
