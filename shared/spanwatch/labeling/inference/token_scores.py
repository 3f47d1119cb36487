"""Scoring tokens with a snapshot: each takes one row for each template, and adds them up.

Whether a row is there, and how long it is, can't be predicted, so no branch depends on either: what is left
to add goes on a list. In each scope but NEIGHBORS the same keys come up again and again, so their rows are
added once, and the sum is remembered.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.features.feature_templates import BLOCK, NEIGHBORS, OUTLINES, STRING, TOKEN, Contexts
from spanwatch.labeling.inference.weights import Index
from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.native.perfect_hash import place_of
from spanwatch.native.simd import either, floats, load, load16, short_loops, store, store16

_VISIT = np.dtype([("target", "u4"), ("source", "u4")])  # The first cell of a sum, and what to add to it.
_MEMO = np.dtype([("tag", "u8"), ("sum", "u8")])
_MOST_MEMOS, _MOST_REMEMBERED_CELLS = 4_096, 200_000
_REMEMBERED_SCOPES = 3  # STRING, TOKEN and OUTLINES.


class Block(NamedTuple):
    """Tokens that are scored at once, and what is remembered of earlier ones."""

    keys: np.ndarray  # uint64[templates, tokens]
    scores: np.ndarray  # float32[tokens, at least the columns, 4]
    # One for each token, which is zero between calls, and then the remembered ones.
    sums: np.ndarray  # int16[sums, as `Index.dense`]
    unseen: np.ndarray  # bool[sums]; whether its word had no row
    used: np.ndarray  # int64[1]; how many of the sums
    memos: np.ndarray  # _MEMO[2 ** n]; where a sum is remembered, by a hash of its keys
    recalled: np.ndarray  # uint64[scopes, tokens]; each token's sum in each scope
    scratch: np.ndarray  # uint64[2, tokens]
    rest: np.ndarray  # _VISIT[]
    dense: np.ndarray  # _VISIT[]


@kernel(allocates=True)
def new_block(index: Index, templates: int, all_tokens: int) -> Block:
    width, tokens, memos = index.dense.shape[1], min(all_tokens, BLOCK), 1
    remembered = min(
        _REMEMBERED_SCOPES * all_tokens,
        _MOST_MEMOS,
        max(_MOST_REMEMBERED_CELLS // width, _REMEMBERED_SCOPES * BLOCK),
    )
    while memos < 2 * remembered:
        memos *= 2
    sums = np.empty((tokens + remembered, width, 4), np.int16)
    for group in range(tokens * width):
        store(sums, group, 0)
    return Block(
        np.empty((templates, tokens), np.uint64),
        np.zeros((tokens, index.first_column + width, 4), np.float32),
        sums,
        np.zeros(len(sums), np.bool_),
        np.full(1, tokens),
        np.zeros(memos, _MEMO),
        np.empty((_REMEMBERED_SCOPES, tokens), np.uint64),
        np.empty((2, tokens), np.uint64),
        np.empty(templates * tokens, _VISIT),
        np.empty(templates * tokens, _VISIT),
    )


@kernel()
def add_rows(index: Index, contexts: Contexts, block: Block, tokens: int) -> int:
    """Write the scores of a block's first tokens from their keys, and return how many words had no row.

    The empty context adds nothing.
    """
    short_loops()
    sums, recalled, strangers, their_keys = block.sums, block.recalled, block.scratch[0], block.scratch[1]
    if block.used[0] + _REMEMBERED_SCOPES * tokens > len(sums):
        block.used[0] = len(block.scores)
        for memo in block.memos:
            memo.tag = 0
    listed = np.uint64(0)
    for scope in range(_REMEMBERED_SCOPES):
        new = _recall(contexts.templates, scope, block, tokens)
        for f in range(1, len(block.keys) if new else 0):
            if contexts.templates[f].scope == scope:
                for i in range(new):
                    their_keys[i] = block.keys[f, strangers[i]]
                first = block.used[0] - new
                listed = _look_up(index, block, their_keys[:new], first, f == contexts.word, listed)
    for f in range(1, len(block.keys)):
        # A copy of its own: the short lists above would teach the processor to stall its loads.
        if contexts.templates[f].scope == NEIGHBORS:
            listed = _look_up(index, block, block.keys[f, :tokens], 0, f == contexts.word, listed)
    _add_rest(index, block, listed)
    unseen = 0
    for i in range(tokens):
        row, others = block.scores[i, index.first_column :], sums[i]
        string, own, outlines = (
            sums[recalled[STRING, i]],
            sums[recalled[TOKEN, i]],
            sums[recalled[OUTLINES, i]],
        )
        for group in range(len(own) >> 2):
            whole = (
                load16(string, group) + load16(own, group) + load16(outlines, group) + load16(others, group)
            )
            store16(row, group, floats(whole) * index.unit)
            store16(others, group, 0)
        unseen += block.unseen[i] + block.unseen[recalled[TOKEN, i]]
    return unseen


@kernel(inline=True)
def _recall(templates: np.ndarray, scope: int, block: Block, tokens: int) -> int:
    """Find each token's sum in a scope, and list those that get a new one, of zeros. Returns how many."""
    own_sums, strangers, tags, memos = block.recalled[scope], block.scratch[0], block.scratch[1], block.memos
    for f in range(len(templates)):
        for i in range(tokens if f == 0 or templates[f].scope == scope else 0):
            tags[i] = np.uint64(5) * tags[i] + block.keys[f, i] if f else block.keys[f, i]
    used, new, groups = np.uint64(block.used[0]), np.uint64(0), block.sums.shape[1] >> 2
    for i in range(tokens):
        memo = memos[tags[i] >> np.uint64(32) & np.uint64(len(memos) - 1)]
        is_new = memo.tag != tags[i]
        own_sums[i] = memo.sum = either(is_new, used + new, memo.sum)
        memo.tag, strangers[new], new = tags[i], i, new + np.uint64(is_new)
    block.used[0] = used + new
    for group in range(np.int64(used) * groups, block.used[0] * groups):
        store16(block.sums, group, 0)
    return int(np.int64(new))


@kernel(inline=True)
def _look_up(
    index: Index, block: Block, keys: np.ndarray, first: int, is_word: bool, listed: np.uint64
) -> np.uint64:
    """Add the keys' slots to the sums from `first` on. Returns the new length of the list of the rest."""
    slots, found, nothing = index.slots, block.dense, np.uint32(len(index.slots) - 1)
    for i in range(len(keys)):
        found[i].source = place = place_of(index.places, keys[i])
        prefetch(slots, place)
    for i in range(len(keys)):
        place = either(slots[found[i].source].key == keys[i], found[i].source, nothing)
        listed = _add(slots[place], block.sums, (first + i) * block.sums.shape[1], block.rest, listed)
    for i in range(len(keys) if is_word else 0):
        block.unseen[np.uint64(first + i)] = slots[found[i].source].key != keys[i]
    return listed


@kernel(inline=True)
def _add(slot: Record, sums: np.ndarray, target: int, rest: np.ndarray, listed: np.uint64) -> np.uint64:
    """Add a slot's two cells, and list the rest of its row, if there is more."""
    more, a, b = slot.more, target + slot.column[0], target + slot.column[1]
    left, right = load(sums, a) + load(slot.weight, 0), load(sums, b) + load(slot.weight, 1)
    store(sums, b, right)  # First, because a cell that is not in use may name the same column as the other.
    store(sums, a, left)
    rest[listed].target, rest[listed].source = target, more
    return listed + np.uint64(more != 0)


@kernel(inline=True)
def _add_rest(index: Index, block: Block, listed: np.uint64) -> None:
    sums, rest, dense, dense_rows = block.sums, block.rest, block.dense, np.uint64(0)
    while listed:
        sparse_rows = np.uint64(0)
        for i in range(listed):
            target, more = rest[i].target, np.int32(rest[i].source)
            rest[sparse_rows].target, rest[sparse_rows].source = target, more
            dense[dense_rows].target, dense[dense_rows].source = target, -more
            sparse_rows, dense_rows = sparse_rows + np.uint64(more > 0), dense_rows + np.uint64(more < 0)
        listed = np.uint64(0)
        for i in range(sparse_rows):
            listed = _add(index.slots[rest[i].source], sums, np.int64(rest[i].target), rest, listed)
    for i in range(np.int64(dense_rows)):
        target, row = np.int64(dense[i].target) >> 2, index.dense[dense[i].source]
        coming = index.dense[dense[np.minimum(i + 6, np.int64(dense_rows) - 1)].source]
        for group in range(len(row) >> 2):
            prefetch(coming, 4 * group)
            store16(sums, target + group, load16(sums, target + group) + load16(row, group))
