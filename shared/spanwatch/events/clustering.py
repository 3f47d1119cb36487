"""Significant n-grams into memes, memes into events, and the phrases that give an event its context."""

import math

import numpy as np

from spanwatch.jit import njit

MAX_PHRASE_WORDS = 12
JACCARD_DISTANCE = 0.75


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
    `twins[i]` whatever they hold. Only pairs that share a document cost anything.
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
    for meme in range(memes):
        leader[meme] = _root(leader, meme)
    return leader


@njit(cache=True, nogil=True)
def find_context(
    nodes: np.ndarray,
    tally: np.ndarray,
    leaf_parent: np.ndarray,
    first: np.ndarray,
    documents: np.ndarray,
    volume: float,
) -> tuple:
    """Phrases in a quarter of these documents of the last frame, at twice their long-run rate or more.

    `leaf_parent` and `first` are the frame's own; `volume` is the decayed number of all documents.
    Returns each one's position, words and score, in no order.
    """
    node, position = np.empty(len(nodes), np.int32), np.empty(len(nodes), np.int32)
    count, last = np.empty(len(nodes), np.int32), np.empty(len(nodes), np.int32)
    rows = 0
    for document in documents:
        for leaf in range(first[document], first[document + 1] - 1):
            above = leaf_parent[leaf]
            while above != 0:
                row = nodes[above].mark
                if row >= rows or node[row] != above:
                    row = nodes[above].mark = rows
                    node[row], position[row], count[row] = above, leaf, 0
                    rows += 1
                elif last[row] == document:
                    break
                count[row], last[row] = count[row] + 1, document
                above = nodes[above].parent
    positions, lengths, scores = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows)
    n = 0
    for row in range(rows):
        if count[row] >= max(2, len(documents) / 4) and nodes[node[row]].depth <= MAX_PHRASE_WORDS:
            lift = count[row] / len(documents) / (tally[node[row]].long / volume)
            if lift >= 2:
                positions[n], lengths[n] = position[row], nodes[node[row]].depth
                scores[n] = count[row] * math.log(lift)
                n += 1
    return positions[:n], lengths[:n], scores[:n]
