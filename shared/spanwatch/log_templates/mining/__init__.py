"""Learning templates from the words of many lines."""
