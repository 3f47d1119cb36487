"""From a finished search back along its best path, to spans."""

import numpy as np

from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.structure.graph import Graph
from spanwatch.native.jit import kernel
from spanwatch.native.simd import either, larger


@kernel()
def trace(graph: Graph, search: Search, tokens: int) -> int:
    """Fill `search.path` after the string's last token, and return the number of segments."""
    entries, segments, following = search.entries, 0, np.int64(len(graph.kinds))
    while tokens > 0:
        entry, best = np.int64(search.first[tokens - 1]), np.float32(-np.inf)
        for e in range(search.first[tokens - 1], search.first[tokens]):
            score = entries[e].exit + graph.follow[entries[e].kind, np.uint32(following)]
            entry, best = either(score > best, np.int64(e), entry), larger(score, best)
        search.path[segments] = entry
        segments, tokens = segments + 1, tokens - entries[entry].length
        following = np.int64(entries[entry].kind)
    return segments


@kernel()
def write_spans(graph: Graph, search: Search, segments: int, spans: np.ndarray, n: int) -> int:
    """Write the traced path's (start, end, label) from row `n` on, by start and outermost first.

    Returns the next free row. While a span is open, its `end` holds the row of the span around it.
    """
    at, depth, innermost = 0, np.int64(0), -1
    for i in range(segments - 1, -2, -1):
        kept = opened = k = np.int64(0)
        if i >= 0:
            k = np.int64(search.entries[search.path[i]].kind)
            opened = np.int64(graph.kinds[k].opened)
            kept = graph.kinds[k].depth - opened
        for _ in range(depth - kept):
            outer = spans[innermost, 1]
            spans[innermost, 1], innermost = at, outer
        for level in range(kept, kept + opened):
            spans[n, 0], spans[n, 1], spans[n, 2] = at, innermost, graph.stacks[k, level]
            innermost, n = n, n + 1
        depth = kept + opened
        at += search.entries[search.path[i]].length if i >= 0 else 0
    return n


@kernel()
def drop_repeats(spans: np.ndarray) -> int:
    """Keep one of the spans that have the same edges and label, at the front. Returns how many are kept.

    A label can nest in itself, and the two can then happen to end together.
    """
    kept = 0
    for n in range(len(spans)):
        start, end, label, other = spans[n, 0], spans[n, 1], spans[n, 2], kept - 1
        while (
            other >= 0 and spans[other, 0] == start and (spans[other, 1] != end or spans[other, 2] != label)
        ):
            other -= 1
        if other < 0 or spans[other, 0] != start:
            spans[kept, 0], spans[kept, 1], spans[kept, 2] = start, end, label
            kept += 1
    return kept
