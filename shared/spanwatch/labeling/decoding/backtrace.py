"""From a finished search back along its best path, to spans."""

import numpy as np

from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.structure.graph import Graph
from spanwatch.native.jit import kernel
from spanwatch.native.simd import maximum, select

START, END, LABEL = range(3)
"""The columns of an array of spans, int32[spans, 3]."""


@kernel()
def backtrace(graph: Graph, search: Search, tokens: int) -> int:
    """Fill `search.path` after the last of a string's `tokens`, and return the number of segments.

    The search keeps no back-pointers, so each segment's predecessor is found again among one token's entries.
    Of equals, the first entry wins. Costs O(segments * beam.kinds).
    """
    entries, segments = search.entries, 0
    following = np.int64(len(graph.kinds))  # The string's end.
    while tokens > 0:
        entry, best = np.int64(search.first[tokens - 1]), np.float32(-np.inf)
        for e in range(search.first[tokens - 1], search.first[tokens]):
            score = entries[e].exit + graph.transitions[entries[e].kind, np.uint32(following)]
            entry = select(score > best, np.int64(e), entry)
            best = maximum(score, best)
        search.path[segments] = entry
        segments += 1
        tokens -= entries[entry].length
        following = np.int64(entries[entry].kind)
    return segments


@kernel()
def write_spans(graph: Graph, search: Search, segments: int, spans: np.ndarray) -> int:
    """Write the traced path's spans, in tokens, by start and outermost first. Returns how many there are.

    `spans` needs room for tokens * deepest nesting. While a span is open, its END holds the row of the span
    around it. Costs O(segments + spans).
    """
    at = depth = np.int64(0)
    n, innermost = 0, -1
    for i in range(segments - 1, -2, -1):  # The last turn closes what is open at the string's end.
        kept = opened = k = length = np.int64(0)
        if i >= 0:
            entry = search.entries[search.path[i]]
            k, length = np.int64(entry.kind), np.int64(entry.length)
            opened = np.int64(graph.kinds[k].opened)
            kept = graph.kinds[k].depth - opened
        for _ in range(depth - kept):
            outer = spans[innermost, END]
            spans[innermost, END] = at
            innermost = outer
        for level in range(kept, kept + opened):
            spans[n, START], spans[n, END], spans[n, LABEL] = at, innermost, graph.stacks[k, level]
            innermost = n
            n += 1
        depth = kept + opened
        at += length
    return n


@kernel()
def drop_repeats(spans: np.ndarray) -> int:
    """Move one of each set of equal spans to the front, in order. Returns how many are kept.

    A label can nest in itself, and the two can then happen to end together. `spans` come by start.
    Costs O(spans * depth).
    """
    kept = 0
    for n in range(len(spans)):
        start, end, label = spans[n, START], spans[n, END], spans[n, LABEL]
        is_repeat, other = False, kept - 1
        while other >= 0 and spans[other, START] == start:
            is_repeat |= spans[other, END] == end and spans[other, LABEL] == label
            other -= 1
        if not is_repeat:
            spans[kept, START], spans[kept, END], spans[kept, LABEL] = start, end, label
            kept += 1
    return kept
