"""P-values, and their correction for many tests."""
