"""Significant n-grams into memes, memes into events, and the phrases that give an event its context."""

import math

import numpy as np

from spanwatch.jit import njit

MAX_PHRASE_WORDS = 12
JACCARD_DISTANCE = 0.75
_MAX_CONTEXT = 100
_CONTEXT_EVIDENCE = 6  # A log likelihood ratio.
_VISIT = np.dtype(
    [("before", np.uint64)]  # The word before it, while that has always been the same; else 0.
    + [(name, np.int32) for name in ("node", "position", "documents", "repeats", "last")],
    align=True,
)


@njit(cache=True, nogil=True)
def _root(leader: np.ndarray, item: int) -> int:
    while leader[item] != item:
        leader[item] = leader[leader[item]]
        item = leader[item]
    return item


@njit(cache=True, nogil=True)
def _merge(leader: np.ndarray, a: int, b: int) -> None:
    a, b = _root(leader, a), _root(leader, b)
    leader[max(a, b)] = min(a, b)


@njit(cache=True, nogil=True)
def find_memes(nodes: np.ndarray, members: np.ndarray, log_p: np.ndarray, counts: np.ndarray) -> tuple:
    """Join nodes, given most significant first, that a parent edge or a suffix link connects.

    Returns each member's meme, numbered from the most significant, and each meme's representative: its
    longest member, up to MAX_PHRASE_WORDS, that keeps half the count and half the log p of its first.
    Ties go to the lowest p, then to the longest in full, which is where a long passage starts.
    """
    leader = np.arange(len(members))
    for i, member in enumerate(members):
        nodes[member].mark = i
    for i, member in enumerate(members):
        for neighbor in (nodes[member].parent, nodes[member].suffix_link):
            j = nodes[neighbor].mark
            if j < len(members) and members[j] == neighbor:
                _merge(leader, i, j)
    meme, chosen = np.empty(len(members), np.int64), np.empty(len(members), np.int64)
    memes = 0
    for i, member in enumerate(members):
        first = _root(leader, i)
        if first == i:
            meme[i], chosen[memes] = memes, i
            memes += 1
            continue
        meme[i] = meme[first]
        best = chosen[meme[i]]
        depth, best_depth = nodes[member].depth, nodes[members[best]].depth
        if 2 * counts[i] >= counts[first] and 2 * log_p[i] <= log_p[first]:
            rank = (min(depth, MAX_PHRASE_WORDS), -log_p[i], depth)
            if rank > (min(best_depth, MAX_PHRASE_WORDS), -log_p[best], best_depth):
                chosen[meme[i]] = i
    return meme, chosen[:memes]


@njit(cache=True, nogil=True)
def document_sets(leaf_document: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, documents: int) -> tuple:
    """The distinct documents in each run of leaves, end to end, and the bounds of each set."""
    found, bounds = (
        np.empty(np.minimum(sizes, documents).sum(), np.int64),
        np.zeros(len(firsts) + 1, np.int64),
    )
    last_run = np.zeros(documents, np.int64) - 1
    n = 0
    for run in range(len(firsts)):
        for document in leaf_document[firsts[run] : firsts[run] + sizes[run]]:
            if last_run[document] != run:
                last_run[document], found[n] = run, document
                n += 1
        bounds[run + 1] = n
    return found[:n], bounds


@njit(cache=True, nogil=True)
def link_memes(
    documents: np.ndarray, bounds: np.ndarray, copies: np.ndarray, twins: np.ndarray
) -> np.ndarray:
    """Single linkage: for each meme, the first meme of its event.

    Meme i holds `documents[bounds[i]:bounds[i + 1]]`, each weighing its copies, and is joined to meme
    `twins[i]` whatever they hold. Then an event joins a stronger one that holds most of the documents of
    its first meme: it is one of the things that those documents say.
    """
    memes = len(bounds) - 1
    leader, weight, shared = np.arange(memes), np.zeros(memes), np.zeros(memes)
    latest = np.zeros(len(copies), np.int64) - 1  # Each document's entries so far, as a linked list.
    earlier, owner = np.empty(len(documents), np.int64), np.empty(len(documents), np.int64)
    for meme in range(memes):
        for entry in range(bounds[meme], bounds[meme + 1]):
            document = documents[entry]
            weight[meme] += copies[document]
            other = earlier[entry] = latest[document]
            latest[document], owner[entry] = entry, meme
            while other >= 0:
                shared[owner[other]] += copies[document]
                other = earlier[other]
        _merge(leader, meme, twins[meme])
        for other in range(meme):
            if shared[other] >= (1 - JACCARD_DISTANCE) * (weight[meme] + weight[other] - shared[other]):
                _merge(leader, meme, other)
            shared[other] = 0

    holder = np.zeros(len(copies), np.int64) - 1  # The first event that holds each document.
    roots = np.array([_root(leader, meme) for meme in range(memes)])
    for meme in np.argsort(roots, kind="mergesort"):
        own = documents[bounds[meme] : bounds[meme + 1]]
        if roots[meme] == meme:
            shared[:meme] = 0
            for document in own:
                if holder[document] >= 0:
                    shared[holder[document]] += copies[document]
            host = shared[: meme + 1].argmax()
            if 2 * shared[host] > weight[meme]:
                _merge(leader, meme, host)
        for document in own:
            if holder[document] < 0:
                holder[document] = _root(leader, meme)
    for meme in range(memes):
        leader[meme] = _root(leader, meme)
    return leader


@njit(cache=True, nogil=True)
def rank_documents(entries: np.ndarray, leading: int, documents: int) -> tuple:
    """From the documents of an event's memes, end to end, the first `leading` being its first meme's:
    all the distinct ones; and that meme's, those that hold the most of the others first, then in order.
    """
    held = np.zeros(documents, np.int64)
    for document in entries:
        held[document] += 1
    first = entries[:leading]
    return np.flatnonzero(held), first[np.argsort(first - held[first] * documents, kind="mergesort")]


@njit(cache=True, nogil=True)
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
    """Phrases in a quarter of these documents, at twice their long-run rate or more.

    `leaf_parent` and `word` are by position, and `first` gives each document's first. Their leaves lie under
    at most `touched` nodes. `volume` is the decayed number of all documents.
    Returns a row for each, the most telling first: its position; its words, or 0 if it is only ever the
    end of a longer phrase; its node; and the fewest words that lead there if most documents hold it, or 0.
    """
    visits, rows = np.empty(touched, _VISIT), 0
    for document in documents:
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
    found, scores = np.empty((rows, 4), np.int64), np.empty(rows)
    n = 0
    for row in range(rows):
        visit = visits[row]
        node, count = nodes[visit.node], visit.documents
        if count >= max(3, len(documents) / 4) and node.depth <= MAX_PHRASE_WORDS:
            lift = count / len(documents) / (tally[visit.node].long / volume)
            evidence = count * (math.log(lift) - 1 + 1 / lift)
            if lift >= 2 and evidence >= _CONTEXT_EVIDENCE:
                found[n, 0], found[n, 1] = visit.position, node.depth if visit.before == 0 else 0
                found[n, 2] = visit.node
                found[n, 3] = nodes[node.parent].depth + 1 if 2 * count > len(documents) else 0
                # What documents say again and again is their topic. Of equals, the longest is best.
                scores[n] = evidence * (1 + math.log1p(visit.repeats / count)) + node.depth * 1e-6
                n += 1
    return found[np.argsort(-scores[:n], kind="mergesort")[:_MAX_CONTEXT]]
