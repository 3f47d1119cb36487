"""The table of counters, and the scores estimated from it."""
