"""The kinds of limit, one module each. `registry.py` lists them."""
