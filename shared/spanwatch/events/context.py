"""An event's documents: the most typical ones, and what else they have in common."""

import math

import numpy as np

from spanwatch.events.clustering import MAX_PHRASE_WORDS
from spanwatch.events.words import digest_of
from spanwatch.jit import kernel, prefetch

MAX_EXAMPLES = 3
CONTEXT = np.dtype(
    [
        ("key", np.uint64),  # A hash of the fewest words that lead there if most documents hold it; else 0.
        ("position", np.int64),
        ("length", np.int32),  # 0 if it is only ever the end of a longer phrase.
        ("node", np.int32),
    ]
)
_SAMPLE = 24  # So many documents stand for a larger event.
_MAX_CONTEXT = 100
_CONTEXT_EVIDENCE = 6  # A log likelihood ratio.
_VISIT = np.dtype(
    [("before", np.uint64)]  # The word before it, while that has always been the same; else 0.
    + [(name, np.int32) for name in ("node", "position", "documents", "repeats", "last")],
    align=True,
)


@kernel(allocates=True)
def rank_documents(entries: np.ndarray, leading: int, copies: np.ndarray) -> tuple:
    """From the documents of an event's memes, end to end, the first `leading` being its first meme's:
    all the distinct ones, in order; their copies; and those of that meme that hold the most of the others.
    """
    held = np.zeros(len(copies), np.int32)
    for document in entries:
        held[document] += 1
    distinct, n, total = np.empty(len(entries), np.int64), 0, 0
    for document in range(len(held)):
        if held[document]:
            distinct[n], n, total = document, n + 1, total + copies[document]
    examples = np.empty(min(leading, MAX_EXAMPLES), np.int64)
    for i in range(len(examples)):
        best = entries[0]
        for document in entries[:leading]:
            if (held[document], best) > (held[best], document):
                best = document
        examples[i], held[best] = best, 0
    return distinct[:n], total, examples


@kernel(allocates=True)
def find_context(
    nodes: np.ndarray,
    tally: np.ndarray,
    leaf_parent: np.ndarray,
    word: np.ndarray,
    first: np.ndarray,
    documents: np.ndarray,
    volume: float,
    touched: int,
) -> np.ndarray:
    """CONTEXT: phrases in a quarter of a sample of these documents, at twice their usual rate or more.

    `leaf_parent` and `word` are by position, and `first` gives each document's first. Their leaves lie under
    at most `touched` nodes. `volume` is the decayed number of all documents.
    The most telling come first.
    """
    sample = documents[:: max((len(documents) + _SAMPLE - 1) // _SAMPLE, 1)]
    visits, rows = np.empty(touched, _VISIT), 0
    for document in sample:
        for leaf in range(first[document], first[document + 1] - 1):
            prefetch(nodes, leaf_parent[leaf])
        for leaf in range(first[document], first[document + 1] - 1):
            above, before = leaf_parent[leaf], word[leaf - 1]  # The last word is a 0, like any text's end.
            while above != 0:
                if nodes[above].mark >= rows or visits[nodes[above].mark].node != above:
                    new, nodes[above].mark = visits[rows], rows
                    new.node, new.position, new.before = above, leaf, before
                    new.documents, new.repeats, new.last = 0, 0, -1
                    rows += 1
                visit = visits[nodes[above].mark]
                if visit.before != before:
                    visit.before = 0
                if visit.last == document:
                    visit.repeats += 1
                    break
                visit.documents, visit.last = visit.documents + 1, document
                above = nodes[above].parent
    found, scores = np.empty(rows, CONTEXT), np.empty(rows)
    n = 0
    for visit in visits[:rows]:
        node, count = nodes[visit.node], visit.documents
        if count >= max(3, len(sample) / 4) and node.depth <= MAX_PHRASE_WORDS:
            lift = count / len(sample) / (tally[visit.node].long / volume)
            evidence = count * (math.log(lift) - 1 + 1 / lift)
            if lift >= 2 and evidence >= _CONTEXT_EVIDENCE:
                new, fewest = found[n], nodes[node.parent].depth + 1 if 2 * count > len(sample) else 0
                new.key, new.position = digest_of(word, visit.position, fewest), visit.position
                new.length, new.node = node.depth if visit.before == 0 else 0, visit.node
                # What documents say again and again is their topic. Of equals, the longest is best.
                scores[n] = evidence * (1 + math.log1p(visit.repeats / count)) + node.depth * 1e-6
                n += 1
    best = np.empty(min(n, _MAX_CONTEXT), CONTEXT)
    for i in range(len(best)):
        top = 0
        for other in range(n):
            top = other if scores[other] > scores[top] else top
        best[i], scores[top] = found[top], 0
    return best
