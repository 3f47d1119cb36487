"""Scoring tokens with a snapshot: each takes one row for each feature template, and adds them up.

Whether a row is there, and how long it is, can't be predicted, so no branch depends on either: what is left
to add goes on a work list, whose length grows by the value of a comparison. In each scope but NEIGHBORS the
same keys come up again and again, so their rows are added once, and the sum is cached.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.features.feature_templates import BLOCK, COARSE, NEIGHBORS, STRING, TOKEN, Features
from spanwatch.labeling.inference.score_index import ScoreIndex
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.native.perfect_hash import slot_of
from spanwatch.native.simd import load4, load16, no_unrolling, select, store4, store16, to_float

_ADDITION = np.dtype([("target", "u4"), ("source", "u4")])  # The first cell of a sum, and what to add to it.
# A hash of a token's keys in one scope, and their sum.
_CACHE_ENTRY = np.dtype([("tag", "u8"), ("sum", "u8")])
_MAX_CACHED_SUMS = 4_096
_MAX_CACHED_CELLS = 200_000
_CACHED_SCOPES = 3  # STRING, TOKEN and COARSE.


class ScoreBlock(NamedTuple):
    """Tokens that are scored at once, and the sums that are cached from earlier ones."""

    keys: np.ndarray  # uint64[templates, tokens]; the input
    scores: np.ndarray  # float32[tokens, at least the columns, ROLES]; the result
    # One for each token, which is zero between calls; then the cached ones.
    sums: np.ndarray  # int16[sums, as `ScoreIndex.dense`]
    is_unseen: np.ndarray  # bool[sums]; whether its word had no row
    sums_used: np.ndarray  # int64[1]
    cache: np.ndarray  # _CACHE_ENTRY[2 ** n], direct-mapped
    cached_sum: np.ndarray  # uint64[_CACHED_SCOPES, tokens]; each token's sum in each scope
    misses: np.ndarray  # uint64[tokens]; the tokens that missed the cache in one scope
    hashes: np.ndarray  # uint64[tokens]; scratch for tags, and then for the keys of the misses
    pending: np.ndarray  # _ADDITION[templates * tokens]; rows with more than two cells
    lookups: np.ndarray  # _ADDITION[templates * tokens]; scratch for slots, and then for dense rows


@kernel(allocates=True)
def new_score_block(index: ScoreIndex, templates: int, batch_tokens: int) -> ScoreBlock:
    """For up to BLOCK tokens at a time, with a cache that suits the size of the batch."""
    width, tokens = index.dense.shape[1], min(batch_tokens, BLOCK)
    cached_sums = min(
        _CACHED_SCOPES * batch_tokens,
        _MAX_CACHED_SUMS,
        max(_MAX_CACHED_CELLS // width, _CACHED_SCOPES * BLOCK),
    )
    cache_size = 1
    while cache_size < 2 * cached_sums:
        cache_size *= 2
    sums = empty((tokens + cached_sums, width, ROLES), np.int16)
    for cell in range(tokens * width):
        store4(sums, cell, 0)
    return ScoreBlock(
        keys=empty((templates, tokens), np.uint64),
        scores=zeros((tokens, index.first_column + width, ROLES), np.float32),
        sums=sums,
        is_unseen=zeros(len(sums), np.bool_),
        sums_used=np.full(1, tokens),
        cache=zeros(cache_size, _CACHE_ENTRY),
        cached_sum=empty((_CACHED_SCOPES, tokens), np.uint64),
        misses=empty(tokens, np.uint64),
        hashes=empty(tokens, np.uint64),
        pending=empty(templates * tokens, _ADDITION),
        lookups=empty(templates * tokens, _ADDITION),
    )


@kernel()
def score_block(index: ScoreIndex, features: Features, block: ScoreBlock, tokens: int) -> int:
    """Write `block.scores` from `block.keys` for its first `tokens`, and return how many words had no row.

    The bias feature adds nothing. Costs O(tokens * (columns + cells in the rows that are not cached)).
    """
    no_unrolling()
    templates, sums, cached_sum = features.templates, block.sums, block.cached_sum
    if block.sums_used[0] + _CACHED_SCOPES * tokens > len(sums):  # The cache is full, so it is emptied.
        block.sums_used[0] = len(block.scores)
        for entry in block.cache:
            entry.tag = 0

    pending = np.uint64(0)
    for scope in range(_CACHED_SCOPES):
        misses = _find_cached_sums(templates, scope, block, tokens)
        if misses == 0:
            continue
        for f in range(1, len(templates)):
            if templates[f].scope == scope:
                for i in range(misses):
                    block.hashes[i] = block.keys[f, block.misses[i]]
                first_sum, is_word = block.sums_used[0] - misses, f == features.word_template
                pending = _look_up(index, block, block.hashes[:misses], first_sum, is_word, pending)
    for f in range(1, len(templates)):
        # A loop of its own: the short lists above would teach the processor to stall its loads.
        if templates[f].scope == NEIGHBORS:
            pending = _look_up(index, block, block.keys[f, :tokens], 0, f == features.word_template, pending)
    _add_pending(index, block, pending)

    unseen = 0
    for i in range(tokens):
        scores = block.scores[i, index.first_column :]
        string = sums[cached_sum[STRING, i]]
        token = sums[cached_sum[TOKEN, i]]
        coarse = sums[cached_sum[COARSE, i]]
        neighbors = sums[i]
        for v in range(len(token) >> 2):
            total = load16(string, v) + load16(token, v) + load16(coarse, v) + load16(neighbors, v)
            store16(scores, v, to_float(total) * index.unit)
            store16(neighbors, v, 0)
        unseen += block.is_unseen[i] + block.is_unseen[cached_sum[TOKEN, i]]
    return unseen


@kernel(inline=True)
def _find_cached_sums(templates: np.ndarray, scope: int, block: ScoreBlock, tokens: int) -> int:
    """Find each token's sum in a scope.

    Those that miss the cache get a new one, of zeros. Returns how many.
    """
    own_sums, tags, cache = block.cached_sum[scope], block.hashes, block.cache
    for i in range(tokens):
        tags[i] = block.keys[0, i]
    for f in range(1, len(templates)):
        if templates[f].scope == scope:
            for i in range(tokens):
                tags[i] = np.uint64(5) * tags[i] + block.keys[f, i]
    used, misses = np.uint64(block.sums_used[0]), np.uint64(0)
    for i in range(tokens):
        entry = cache[tags[i] >> np.uint64(32) & np.uint64(len(cache) - 1)]
        is_miss = entry.tag != tags[i]
        own_sums[i] = entry.sum = select(is_miss, used + misses, entry.sum)
        entry.tag = tags[i]
        block.misses[misses] = i
        misses += np.uint64(is_miss)
    block.sums_used[0] = used + misses
    vectors = block.sums.shape[1] >> 2
    for v in range(np.int64(used) * vectors, block.sums_used[0] * vectors):
        store16(block.sums, v, 0)
    return int(np.int64(misses))


@kernel(inline=True)
def _look_up(
    index: ScoreIndex, block: ScoreBlock, keys: np.ndarray, first_sum: int, is_word: bool, pending: np.uint64
) -> np.uint64:
    """Add the keys' slots to the sums from `first_sum` on. Returns the new length of `block.pending`."""
    slots, lookups, empty_slot = index.slots, block.lookups, np.uint32(len(index.slots) - 1)
    for i in range(len(keys)):
        lookups[i].source = slot = slot_of(index.hash, keys[i])
        prefetch(slots, slot)
    for i in range(len(keys)):
        slot = select(slots[lookups[i].source].key == keys[i], lookups[i].source, empty_slot)
        target = (first_sum + i) * block.sums.shape[1]
        pending = _add_slot(slots[slot], block.sums, target, block.pending, pending)
    if is_word:
        for i in range(len(keys)):
            block.is_unseen[np.uint64(first_sum + i)] = slots[lookups[i].source].key != keys[i]
    return pending


@kernel(inline=True)
def _add_slot(
    slot: Record, sums: np.ndarray, target: int, pending: np.ndarray, count: np.uint64
) -> np.uint64:
    """Add a slot's two cells, and list the rest of its row in `pending[count]`, if there is more."""
    more, a, b = slot.more, target + slot.column[0], target + slot.column[1]
    sum_a = load4(sums, a) + load4(slot.scores, 0)
    sum_b = load4(sums, b) + load4(slot.scores, 1)
    store4(sums, b, sum_b)  # First, because a cell that is not in use may name the same column as the other.
    store4(sums, a, sum_a)
    pending[count].target, pending[count].source = target, more
    return count + np.uint64(more != 0)


@kernel(inline=True)
def _add_pending(index: ScoreIndex, block: ScoreBlock, count: np.uint64) -> None:
    """Follow the overflow slots, one step of every row at a time, and then add the dense rows."""
    sums, pending, dense = block.sums, block.pending, block.lookups
    dense_rows = np.uint64(0)
    while count:
        sparse_rows = np.uint64(0)
        for i in range(count):
            target, more = pending[i].target, np.int32(pending[i].source)
            pending[sparse_rows].target, pending[sparse_rows].source = target, more
            dense[dense_rows].target, dense[dense_rows].source = target, -more
            sparse_rows += np.uint64(more > 0)
            dense_rows += np.uint64(more < 0)
        count = np.uint64(0)
        for i in range(sparse_rows):
            count = _add_slot(
                index.slots[pending[i].source], sums, np.int64(pending[i].target), pending, count
            )
    for i in range(np.int64(dense_rows)):
        target, row = np.int64(dense[i].target) >> 2, index.dense[dense[i].source]
        coming = index.dense[dense[np.minimum(i + 6, np.int64(dense_rows) - 1)].source]
        for v in range(len(row) >> 2):
            prefetch(coming, 4 * v)
            store16(sums, target + v, load16(sums, target + v) + load16(row, v))
