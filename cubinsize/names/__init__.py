"""Convert symbols to readable names that are stable across builds."""
