"""An event's context: what else its documents have in common."""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel, prefetch
from spanwatch.suffix_tree.document_counts import MAX_COUNTED_WORDS, climb_to_counted
from spanwatch.text.words import digest_of

CONTEXT = np.dtype(
    [
        ("key", np.uint64),  # A hash of the fewest words that lead there if most documents hold it; else 0.
        ("position", np.int64),
        ("length", np.int32),  # 0 if it is only ever the end of a longer phrase.
        ("node", np.int32),
    ]
)
_SAMPLE = 24  # So many documents stand for a larger event.
_FEWEST = 3  # Documents that hold a phrase of the context.
_MAX_CONTEXT = 100
_CONTEXT_EVIDENCE = 6  # A log likelihood ratio.
_VISIT = np.dtype(
    [("before", np.uint64)]  # The word before it, while that has always been the same; else 0.
    + [(name, np.int32) for name in ("node", "position", "documents", "repeats", "last")],
    align=True,
)


class Corpus(NamedTuple):
    """A history's index of all streams."""

    nodes: np.ndarray
    averages: np.ndarray
    leaf_parent: np.ndarray
    word: np.ndarray
    starts: np.ndarray  # `DocumentStore.starts`
    volume: float  # The decayed number of all documents.


@kernel(allocates=True)
def find_context(corpus: Corpus, documents: np.ndarray) -> np.ndarray:
    """CONTEXT: phrases in a quarter of a sample of these documents, at twice their usual rate or more.

    `documents` is int64, numbered as in the store. The most distinctive phrases come first. The cost is that
    of the nodes above the sample's leaves, whose `scratch` it overwrites.
    """
    nodes, averages, leaf_parent, word, first, volume = corpus
    sample = documents[:: max((len(documents) + _SAMPLE - 1) // _SAMPLE, 1)]
    if len(sample) < _FEWEST:
        return empty(0, CONTEXT)
    words = rows = 0
    for document in sample:
        words += first[document + 1] - first[document]
        for leaf in range(first[document], first[document + 1] - 1):
            prefetch(nodes, leaf_parent[leaf])
    visits = empty(min(words * MAX_COUNTED_WORDS, len(nodes)), _VISIT)
    for document in sample:
        for leaf in range(first[document], first[document + 1] - 1):
            above = climb_to_counted(nodes, leaf_parent[leaf])
            before = word[leaf - 1]  # The last word is a 0, like any text's end.
            while above != 0:
                if nodes[above].scratch >= rows or visits[nodes[above].scratch].node != above:
                    new, nodes[above].scratch = visits[rows], rows
                    new.node, new.position, new.before = above, leaf, before
                    new.documents, new.repeats, new.last = 0, 0, -1
                    rows += 1
                visit = visits[nodes[above].scratch]
                if visit.before != before:
                    visit.before = 0
                if visit.last == document:
                    visit.repeats += 1
                    break
                visit.documents, visit.last = visit.documents + 1, document
                above = nodes[above].parent
    found, scores = empty(rows, CONTEXT), empty(rows, np.float64)
    n = 0
    for visit in visits[:rows]:
        node, count = nodes[visit.node], visit.documents
        if count >= max(_FEWEST, len(sample) / 4) and node.depth <= MAX_PHRASE_WORDS:
            lift = count / len(sample) / (averages[visit.node].long / volume)
            evidence = count * (math.log(lift) - 1 + 1 / lift)
            if lift >= 2 and evidence >= _CONTEXT_EVIDENCE:
                new, fewest = found[n], nodes[node.parent].depth + 1 if 2 * count > len(sample) else 0
                new.key, new.position = digest_of(word, visit.position, fewest), visit.position
                new.length, new.node = node.depth if visit.before == 0 else 0, visit.node
                # What documents say again and again is their topic. Of equals, the longest is best.
                scores[n] = evidence * (1 + math.log1p(visit.repeats / count)) + node.depth * 1e-6
                n += 1
    best = empty(min(n, _MAX_CONTEXT), CONTEXT)
    for i in range(len(best)):
        top = 0
        for other in range(n):
            top = other if scores[other] > scores[top] else top
        best[i], scores[top] = found[top], 0
    return best
