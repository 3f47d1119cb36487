"""The probability that a predicted span is right."""
