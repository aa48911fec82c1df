"""The `whatif` command: size predictions for builds that have not been made."""
