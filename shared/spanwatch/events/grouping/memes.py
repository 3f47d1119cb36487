"""Significant n-grams into memes: clusters of n-grams that are pieces of one another."""

from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.events.grouping.union_find import find_set, merge_sets, new_sets
from spanwatch.events.statistics.significance import ranked
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel
from spanwatch.suffix_tree.document_counts import Counts
from spanwatch.text.words import digest_of

MAX_PHRASE_WORDS = 12
MAX_MEMES = 1000
_KEYS = 16  # Of one meme.


class Meme(msgspec.Struct, gc=False):
    """A meme, described by its representative."""

    log_p: float  # Corrected.
    observed: float
    expected: float
    position: int  # In the frame's words.
    length: int
    stream: int  # Of all its documents, or ALL_STREAMS.
    low: int  # Its documents are `Memes.documents[low:high]`.
    high: int
    key_low: int  # Its keys are `Memes.keys[key_low:key_high]`.
    key_high: int
    gradual: bool
    copies: bool  # It is a whole text.


MEME = np.dtype([(field.name, field.type) for field in msgspec.structs.fields(Meme)], align=True)


class Memes(NamedTuple):
    table: np.ndarray  # MEME, the most significant first
    documents: np.ndarray  # int64; of this frame
    keys: np.ndarray  # uint64; hashes of n-grams, which mean the same in any frame or tree

    def each(self) -> list[Meme]:
        return [Meme(*row) for row in self.table.tolist()]

    def documents_of(self, meme: Meme) -> np.ndarray:
        return self.documents[meme.low : meme.high]

    def keys_of(self, meme: Meme) -> list[int]:
        return self.keys[meme.key_low : meme.key_high].tolist()


class Clusters(NamedTuple):
    meme: np.ndarray  # int64[members]; memes are numbered from the most significant
    representative: np.ndarray  # int64[memes]; a member


def merge_memes(parts: list[Memes]) -> Memes:
    """The most significant MAX_MEMES of several indexes' memes."""
    if len(parts) == 1:
        return Memes(ranked(parts[0].table), parts[0].documents, parts[0].keys)
    tables, documents, keys = [], 0, 0
    for part in parts:
        table = part.table.copy()
        for name, shift in (("low", documents), ("high", documents), ("key_low", keys), ("key_high", keys)):
            if shift:
                table[name] += shift
        tables.append(table)
        documents += len(part.documents)
        keys += len(part.keys)
    return Memes(
        ranked(np.concatenate(tables, dtype=MEME))[:MAX_MEMES],
        np.concatenate([part.documents for part in parts]),
        np.concatenate([part.keys for part in parts]),
    )


@kernel(allocates=True)
def cluster_phrases(nodes: np.ndarray, found: np.ndarray) -> Clusters:
    """Join SIGNIFICANT nodes, given most significant first, that a parent edge or a suffix link connects.

    A meme's representative is its longest member, up to MAX_PHRASE_WORDS, that keeps half the count and half
    the log p of its first. Ties go to the lowest p, then to the longest in full, which is where a long
    passage starts. Takes nearly linear time, and overwrites the nodes' `scratch`.
    """
    members, log_p, counts = found["node"], found["log_p"], found["observed"]
    leader = new_sets(len(members))
    for i, member in enumerate(members):
        nodes[member].scratch = i
    for i, member in enumerate(members):
        for neighbor in (nodes[member].parent, nodes[member].suffix_link):
            j = nodes[neighbor].scratch
            if j < len(members) and members[j] == neighbor:
                merge_sets(leader, i, j)
    meme, chosen = empty(len(members), np.int64), empty(len(members), np.int64)
    memes = 0
    for i, member in enumerate(members):
        first = find_set(leader, i)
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
    return Clusters(meme, chosen[:memes])


@kernel(allocates=True)
def make_memes(
    nodes: np.ndarray, counts: Counts, found: np.ndarray, word: np.ndarray, document_of: np.ndarray
) -> Memes:
    """The first MAX_MEMES clusters of one index, in their order, without `stream` and `copies`.

    The positions in `found` are in `word`. `document_of` is int64: the frame's document for each of the
    index's. A meme's keys are hashes of its first members that keep half its log p. The cost is that of
    `cluster_phrases`, plus the leaves of the representatives.
    """
    rows, leaves = counts
    clusters = cluster_phrases(nodes, found)
    memes = zeros(min(len(clusters.representative), MAX_MEMES), MEME)
    room = 0
    for number, meme in enumerate(memes):
        best = found[clusters.representative[number]]
        meme.log_p, meme.observed, meme.expected = best.log_p, best.observed, best.expected
        meme.position, meme.length, meme.gradual = best.position, best.length, best.gradual
        meme.key_low = meme.key_high = number * _KEYS
        room += rows[best.row].documents

    documents, n = empty(room, np.int64), 0
    last_meme = zeros(len(document_of), np.int32)  # One more than the last that has each document.
    for number, meme in enumerate(memes):
        row, meme.low = rows[found[clusters.representative[number]].row], n
        for leaf in leaves[row.first : row.first + row.leaves]:
            document = document_of[leaf.document]
            if last_meme[document] <= number:
                last_meme[document], documents[n] = number + 1, document
                n += 1
        meme.high = n

    keys, lowest = zeros(len(memes) * _KEYS, np.uint64), zeros(len(memes), np.float64)
    for i, number in enumerate(clusters.meme):
        if number < len(memes) and memes[number].key_high < memes[number].key_low + _KEYS:
            meme, member = memes[number], found[i]
            if meme.key_high == meme.key_low:
                lowest[number] = member.log_p
            if member.log_p == lowest[number] or 2 * member.log_p <= lowest[number]:
                keys[meme.key_high] = digest_of(word, member.position, member.shortest)
                meme.key_high += 1
    return Memes(memes, documents[:n], keys)
