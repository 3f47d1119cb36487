"""Significant n-grams into memes, and memes into events."""

import numpy as np

from spanwatch.events.statistics.significance import ranked
from spanwatch.native.jit import kernel
from spanwatch.text.words import digest_of

MAX_PHRASE_WORDS = 12
MAX_MEMES = 1000
JACCARD_DISTANCE = 0.75
MEME = np.dtype(  # The fields of `Meme`.
    [(name, np.float64) for name in ("log_p", "observed", "expected")]
    + [(name, np.int32) for name in ("position", "length", "stream", "low", "high", "key_low", "key_high")]
    + [("gradual", np.bool_), ("copies", np.bool_)],
    align=True,
)
_KEYS = 16  # Of one meme.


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


@kernel(allocates=True, inline=True)
def _lengthened(array: np.ndarray, more: int) -> np.ndarray:
    longer = np.zeros(len(array) + more, array.dtype)
    for i in range(len(array)):
        longer[i] = array[i]
    return longer


@kernel(allocates=True)
def gather_memes(
    known: tuple,
    nodes: np.ndarray,
    counts: tuple,
    found: np.ndarray,
    frame: tuple,
    is_texts: bool,
    is_pooled: bool,
) -> tuple:
    """The fields of `Memes`: the best MAX_MEMES of those `known` and of the first as many of `find_memes`.

    A meme's keys are hashes of its first members that keep half its log p.
    """
    (rows, leaves), (word, first, stream, copies) = counts, frame
    original = np.empty(len(leaves) * is_texts, np.int64)
    if is_texts:  # The index's documents are the frame's copies, and each is one word.
        n = 0
        for document, count in enumerate(copies):
            original[n : n + count], n = document, n + count
        for member in found:
            document = original[member.position // 2]
            member.position = first[document]
            member.length = member.shortest = first[document + 1] - first[document] - 1

    meme_of, chosen = find_memes(nodes, found)
    table = _lengthened(known[0], min(len(chosen), MAX_MEMES))
    memes, room = table[len(known[0]) :], 0
    for number, meme in enumerate(memes):
        best = found[chosen[number]]
        meme.log_p, meme.observed, meme.expected = best.log_p, best.observed, best.expected
        meme.position, meme.length, meme.gradual, meme.copies = (
            best.position,
            best.length,
            best.gradual,
            is_texts,
        )
        meme.key_low = meme.key_high = len(known[2]) + number * _KEYS
        room += 1 if is_texts else rows[best.row].documents

    documents, n = _lengthened(known[1], room), len(known[1])
    last_meme = np.zeros(len(stream), np.int32)
    for number, meme in enumerate(memes):
        row, meme.low = rows[found[chosen[number]].row], n
        for leaf in leaves[row.first : row.first + (1 if is_texts else row.leaves)]:
            document = original[leaf.document] if is_texts else leaf.document
            if last_meme[document] <= number:
                last_meme[document], documents[n] = number + 1, document
                n += 1
        meme.high, meme.stream = n, -1 if is_pooled else stream[documents[meme.low]]

    keys, lowest = _lengthened(known[2], len(memes) * _KEYS), np.zeros(len(memes))
    for i, number in enumerate(meme_of):
        if number < len(memes) and memes[number].key_high < memes[number].key_low + _KEYS:
            meme, member = memes[number], found[i]
            if meme.key_high == meme.key_low:
                lowest[number] = member.log_p
            if member.log_p == lowest[number] or 2 * member.log_p <= lowest[number]:
                keys[meme.key_high] = digest_of(word, member.position, member.shortest)
                meme.key_high += 1
    return ranked(table)[:MAX_MEMES], documents, keys


@kernel(allocates=True)
def link_memes(table: np.ndarray, documents: np.ndarray, keys: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Single linkage: for each meme of `Memes`, the first meme of its event.

    Each document weighs its copies. A meme is also joined to the first that has one of its keys, which is the
    same n-gram found in another index. Then an event joins a stronger one that holds most of the documents of
    its first meme: it is one of the things that those documents say.
    """
    memes = len(table)
    leader, weight, shared = np.arange(memes), np.zeros(memes), np.zeros(memes)
    latest = np.zeros(len(copies), np.int64)  # Each document's entries so far, as a linked list.
    latest[:] = -1
    earlier, owner = np.empty(len(documents), np.int64), np.empty(len(documents), np.int64)
    known, knower = np.zeros(2 * len(keys) + 1, np.uint64), np.empty(2 * len(keys) + 1, np.int64)
    for meme in range(memes):
        for entry in range(table[meme].low, table[meme].high):
            document = documents[entry]
            weight[meme] += copies[document]
            other = earlier[entry] = latest[document]
            latest[document], owner[entry] = entry, meme
            while other >= 0:
                shared[owner[other]] += copies[document]
                other = earlier[other]
        twin = meme
        for key in keys[table[meme].key_low : table[meme].key_high]:
            slot = np.int64(key % np.uint64(len(known)))
            while known[slot] != 0 and known[slot] != key:
                slot = (slot + 1) % len(known)
            if known[slot] == 0:
                known[slot], knower[slot] = key, meme
            twin = min(twin, knower[slot])
        _merge(leader, meme, twin)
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
        for document in documents[table[first].low : table[first].high]:
            if holder[document]:
                shared[holder[document] - 1] += copies[document]
        for host in range(first):
            if 2 * shared[host] > weight[first]:
                _merge(leader, first, host)
        meme = first
        while meme < memes:
            for document in documents[table[meme].low : table[meme].high]:
                if holder[document] == 0:
                    holder[document] = _root(leader, first) + 1
            meme = following[meme]
    for meme in range(memes):
        leader[meme] = _root(leader, meme)
    return leader
