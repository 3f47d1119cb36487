"""Memes into events: memes that are in much the same documents."""

from typing import NamedTuple

import numpy as np

from spanwatch.events.grouping.memes import Memes
from spanwatch.events.grouping.union_find import find_set, merge_sets, new_sets
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel

JACCARD_DISTANCE = 0.75
MAX_EXAMPLES = 3


class EventDocuments(NamedTuple):
    documents: np.ndarray  # int64; all that hold any of its memes, in ascending order
    typical: np.ndarray  # int64[at most MAX_EXAMPLES]; those of its first meme that hold the most others
    copies: int  # Of `documents`.


@kernel(allocates=True)
def link_memes(found: Memes, copies: np.ndarray) -> np.ndarray:
    """Single linkage. Returns int64[memes]: for each, the first meme of its event.

    Each document weighs its `copies`. A meme is also joined to the first that has one of its keys, which is
    the same n-gram found in another index. Then an event joins a stronger one that holds most of the
    documents of its first meme: it is one of the things that those documents say.
    The cost is quadratic in the memes, and in those of each document.
    """
    table, documents, keys = found
    memes = len(table)
    leader, weight, shared = new_sets(memes), zeros(memes, np.float64), zeros(memes, np.float64)
    latest = zeros(len(copies), np.int64)  # Each document's entries so far, as a linked list.
    for document in range(len(copies)):
        latest[document] = -1
    earlier, owner = empty(len(documents), np.int64), empty(len(documents), np.int64)
    known, first_with = zeros(2 * len(keys) + 1, np.uint64), empty(2 * len(keys) + 1, np.int64)
    for meme in range(memes):
        for entry in range(table[meme].low, table[meme].high):
            document = documents[entry]
            weight[meme] += copies[document]
            other = earlier[entry] = latest[document]
            latest[document], owner[entry] = entry, meme
            while other >= 0:
                shared[owner[other]] += copies[document]
                other = earlier[other]
        same = meme
        for key in keys[table[meme].key_low : table[meme].key_high]:
            slot = np.int64(key % np.uint64(len(known)))
            while known[slot] != 0 and known[slot] != key:
                slot = (slot + 1) % len(known)
            if known[slot] == 0:
                known[slot], first_with[slot] = key, meme
            same = min(same, first_with[slot])
        merge_sets(leader, meme, same)
        for other in range(meme):
            if shared[other] >= (1 - JACCARD_DISTANCE) * (weight[meme] + weight[other] - shared[other]):
                merge_sets(leader, meme, other)
            shared[other] = 0

    # Each event's memes in order, as a linked list that starts at its first and ends with 0.
    following, is_first = zeros(memes, np.int64), zeros(memes, np.bool_)
    for meme in range(memes - 1, -1, -1):
        first = find_set(leader, meme)
        is_first[meme] = first == meme
        if first != meme:
            following[meme], following[first] = following[first], meme
    holder = zeros(len(copies), np.int64)  # One more than the first event that holds each document.
    for first in range(memes):
        if not is_first[first]:
            continue
        for document in documents[table[first].low : table[first].high]:
            if holder[document]:
                shared[holder[document] - 1] += copies[document]
        for host in range(first):
            if 2 * shared[host] > weight[first]:
                merge_sets(leader, first, host)
            shared[host] = 0
        meme = first
        while True:
            for document in documents[table[meme].low : table[meme].high]:
                if holder[document] == 0:
                    holder[document] = find_set(leader, first) + 1
            meme = following[meme]
            if meme == 0:
                break
    for meme in range(memes):
        leader[meme] = find_set(leader, meme)
    return leader


@kernel(allocates=True)
def event_documents(found: Memes, members: np.ndarray, copies: np.ndarray) -> EventDocuments:
    """`members` are the event's memes, as int64. Takes time linear in their documents and the frame's."""
    table, documents, _ = found
    held = zeros(len(copies), np.int32)  # How many of its memes each document holds.
    for member in members:
        for document in documents[table[member].low : table[member].high]:
            held[document] += 1
    own, size, total = empty(len(copies), np.int64), 0, 0
    for document in range(len(held)):
        if held[document]:
            own[size] = document
            size += 1
            total += copies[document]
    lead = documents[table[members[0]].low : table[members[0]].high]
    typical = empty(min(len(lead), MAX_EXAMPLES), np.int64)
    for i in range(len(typical)):
        best = lead[0]
        for document in lead:
            if held[document] > held[best] or (held[document] == held[best] and document < best):
                best = document
        typical[i], held[best] = best, 0
    return EventDocuments(own[:size], typical, total)
