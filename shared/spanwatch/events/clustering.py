"""Significant n-grams into memes, and memes into events."""

import numpy as np

from spanwatch.events.words import digest_of
from spanwatch.jit import kernel

MAX_PHRASE_WORDS = 12
JACCARD_DISTANCE = 0.75
KEYS = 16  # Of one meme.


@kernel(inline=True)
def _root(leader: np.ndarray, item: int) -> int:
    while leader[item] != item:
        leader[item] = leader[leader[item]]
        item = leader[item]
    return item


@kernel(inline=True)
def _merge(leader: np.ndarray, a: int, b: int) -> None:
    a, b = _root(leader, a), _root(leader, b)
    leader[max(a, b)] = min(a, b)


@kernel(allocates=True)
def find_memes(nodes: np.ndarray, found: np.ndarray) -> tuple:
    """Join FOUND nodes, given most significant first, that a parent edge or a suffix link connects.

    Returns each member's meme, numbered from the most significant, and each meme's representative: its
    longest member, up to MAX_PHRASE_WORDS, that keeps half the count and half the log p of its first.
    Ties go to the lowest p, then to the longest in full, which is where a long passage starts.
    """
    members, log_p, counts = found["node"], found["log_p"], found["observed"]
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


@kernel(allocates=True)
def gather_memes(nodes: np.ndarray, counts: tuple, found: np.ndarray, word: np.ndarray, most: int) -> tuple:
    """For the first `most` of `find_memes`: the representatives; the distinct documents of each, end to end,
    and their bounds; hashes of each one's first KEYS members that keep half its log p, and how many.
    """
    rows, leaves = counts
    meme_of, chosen = find_memes(nodes, found)
    chosen = chosen[:most]
    keys, held = np.zeros((len(chosen), KEYS), np.uint64), np.zeros(len(chosen), np.int64)
    best = np.empty(len(chosen))
    for i, meme in enumerate(meme_of):
        if meme < len(chosen) and held[meme] < KEYS:
            if held[meme] == 0:
                best[meme] = found[i].log_p
            if found[i].log_p == best[meme] or 2 * found[i].log_p <= best[meme]:
                keys[meme, held[meme]] = digest_of(word, found[i].position, found[i].shortest)
                held[meme] += 1

    room = 0
    for i in chosen:
        room += rows[found[i].row].documents
    documents, bounds = np.empty(room, np.int64), np.zeros(len(chosen) + 1, np.int64)
    last_meme, n = np.zeros(len(leaves), np.int32), 0  # Each document has a leaf.
    for meme, i in enumerate(chosen):
        row = rows[found[i].row]
        for leaf in leaves[row.first : row.first + row.leaves]:
            if last_meme[leaf.document] <= meme:
                last_meme[leaf.document], documents[n] = meme + 1, leaf.document
                n += 1
        bounds[meme + 1] = n
    return chosen, documents, bounds, keys, held


@kernel(allocates=True)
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

    # Each event's memes in order, as a linked list that starts at its first.
    following, is_first = np.zeros(memes, np.int64), np.zeros(memes, np.bool_)
    following[:] = memes
    for meme in range(memes - 1, -1, -1):
        first = _root(leader, meme)
        is_first[meme] = first == meme
        if first != meme:
            following[meme], following[first] = following[first], meme
    holder = np.zeros(len(copies), np.int64)  # One more than the first event that holds each document.
    for first in range(memes):
        if not is_first[first]:
            continue
        shared[:first] = 0
        for document in documents[bounds[first] : bounds[first + 1]]:
            if holder[document]:
                shared[holder[document] - 1] += copies[document]
        for host in range(first):
            if 2 * shared[host] > weight[first]:
                _merge(leader, first, host)
        meme = first
        while meme < memes:
            for document in documents[bounds[meme] : bounds[meme + 1]]:
                if holder[document] == 0:
                    holder[document] = _root(leader, first) + 1
            meme = following[meme]
    for meme in range(memes):
        leader[meme] = _root(leader, meme)
    return leader
