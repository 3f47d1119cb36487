"""From spans to segments, their kinds, and the graph of states."""
