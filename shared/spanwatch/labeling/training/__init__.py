"""Learning from labeled records, in one pass."""
