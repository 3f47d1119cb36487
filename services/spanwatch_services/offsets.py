"""Positions in a topic, as plain data that any store can keep."""

Offsets = dict[int, int]
"""For each partition, the offset of the next record to read."""
