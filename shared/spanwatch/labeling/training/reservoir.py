"""A bounded, uniform sample of the records that were learned, as hashes. Training rehearses from it.

A record is sampled if the hash of its number lies below a threshold, which falls whenever the sample is full.
So the sample does not depend on batches or restarts, and between those moments it only grows at its end.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.counts.counting import TrainingBatch
from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.structure.gold_spans import GoldSpans
from spanwatch.labeling.structure.segments import Segments
from spanwatch.native.hashing import HASH_MULTIPLIER, absorb
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import Tokens

_MAX_TOKENS = 100_000
_CELLS_PER_TOKEN = 30  # A smaller cap on counters makes the sample smaller too.
_TOKENS_PER_RECORD = 8  # Bounds the records, which may be shorter.
_LONGEST_SHARE = 16  # A record with more than one of so many of the sample's tokens is not sampled.
_KEPT_SHARE = 0.8

SAMPLED = np.dtype(
    [
        ("number", "i8"),  # How many records the learner had learned before it.
        ("fingerprint", "u8"),
        ("priority", "f8"),  # Between 0 and 1.
        ("spans", "i8"),
    ]
)
STATUS = np.dtype(
    [
        ("size", "i8"),  # In records.
        ("threshold", "f8"),  # Of priority.
        ("removals", "i8"),  # How often records have been taken out.
    ]
)


class Reservoir(NamedTuple):
    """Its arrays are allocated at their full size, and the first `size` records are in use."""

    first_token: np.ndarray  # int64[records + 1]
    word: np.ndarray  # uint64[tokens]
    attributes: np.ndarray  # uint32[tokens, attributes]
    segments: Segments
    records: np.ndarray  # SAMPLED[records]
    status: np.ndarray  # STATUS[1]


class StoredReservoir(msgspec.Struct):
    """The sample's records from `start` on. Those before are as in the entry before."""

    start: int
    threshold: float
    number: Array
    fingerprint: Array
    priority: Array
    spans: Array
    segments: Array  # How many each record has.
    segment_length: Array
    segment_kind: Array
    word: Array
    attributes: Array


def new_reservoir(max_counters: int, attributes: int) -> Reservoir:
    tokens = min(_MAX_TOKENS, max_counters // _CELLS_PER_TOKEN)
    records = tokens // _TOKENS_PER_RECORD
    status = np.zeros(1, STATUS)
    status["threshold"] = 1
    return Reservoir(
        first_token=np.zeros(records + 1, np.int64),
        word=np.empty(tokens, np.uint64),
        attributes=np.empty((tokens, attributes), np.uint32),
        segments=Segments(
            np.zeros(records + 1, np.int64), np.empty(tokens, np.int32), np.empty(tokens, np.int32)
        ),
        records=np.empty(records, SAMPLED),
        status=status,
    )


def sampled_records(reservoir: Reservoir) -> np.ndarray:
    """SAMPLED[size], oldest first."""
    return reservoir.records[: reservoir.status["size"].item()]


def as_batch(reservoir: Reservoir, columns: np.ndarray) -> TrainingBatch:
    """A view for the learning step, which reads no offsets, text or gold spans of a rehearsed record."""
    int32, int64 = np.empty(0, np.int32), np.empty(0, np.int64)
    tokens = Tokens(
        first=reservoir.first_token,
        start=int32,
        end=int32,
        word=reservoir.word,
        category=np.empty(0, np.uint8),
        attributes=reservoir.attributes,
        at=int64,
        codes=np.empty(0, np.uint32),
        base=int64,
        symbolic=np.empty(0, np.bool_),
    )
    return TrainingBatch(
        tokens, GoldSpans(int64, int32, int32, int32), reservoir.segments, columns, np.empty(0, np.int8)
    )


@kernel(inline=True)
def longest_record(reservoir: Reservoir) -> int:
    """The most tokens that a record may have and still be sampled."""
    return len(reservoir.word) // _LONGEST_SHARE


@kernel()
def is_full(reservoir: Reservoir) -> bool:
    """Whether the next record might not fit, so that `shrink` must come first. Costs O(1)."""
    size = reservoir.status[0].size
    free_tokens = len(reservoir.word) - reservoir.first_token[size]
    return size == len(reservoir.records) or free_tokens < longest_record(reservoir)


@kernel()
def offer(reservoir: Reservoir, batch: TrainingBatch, r: int, number: int, fingerprint: np.uint64) -> None:
    """Copy record `r` of the batch, if its `number` is drawn. The sample is not full. Costs O(its tokens)."""
    status = reservoir.status[0]
    first, stop = batch.tokens.first[r], batch.tokens.first[r + 1]
    priority = absorb(absorb(HASH_MULTIPLIER, np.uint64(number)), np.uint64(0)) / 2.0**64
    if priority >= status.threshold or not 0 < stop - first <= longest_record(reservoir):
        return
    record = reservoir.records[status.size]
    record.number, record.fingerprint, record.priority = number, fingerprint, priority
    record.spans = batch.spans.first[r + 1] - batch.spans.first[r]

    at = reservoir.first_token[status.size]
    for t in range(first, stop):
        reservoir.word[at] = batch.tokens.word[t]
        for column in range(reservoir.attributes.shape[1]):
            reservoir.attributes[at, column] = batch.tokens.attributes[t, column]
        at += 1
    reservoir.first_token[status.size + 1] = at

    at = reservoir.segments.first[status.size]
    for s in range(batch.segments.first[r], batch.segments.first[r + 1]):
        reservoir.segments.length[at] = batch.segments.length[s]
        reservoir.segments.kind[at] = batch.segments.kind[s]
        at += 1
    reservoir.segments.first[status.size + 1] = at
    status.size += 1


@kernel(inline=True)
def find_sampled(reservoir: Reservoir, fingerprint: np.uint64) -> int:
    """The latest sampled copy of a record, or -1. Costs O(size)."""
    for index in range(reservoir.status[0].size - 1, -1, -1):
        if reservoir.records[index].fingerprint == fingerprint:
            return index
    return -1


def shrink(reservoir: Reservoir) -> None:
    while is_full(reservoir):
        reservoir.status["threshold"] *= _KEPT_SHARE
        _keep(reservoir, sampled_records(reservoir)["priority"] < reservoir.status["threshold"])


def remove(reservoir: Reservoir, index: int) -> None:
    _keep(reservoir, np.arange(len(sampled_records(reservoir))) != index)


def _keep(reservoir: Reservoir, is_kept: np.ndarray) -> None:
    segments, size = reservoir.segments, int(is_kept.sum())
    for first, columns in [
        (reservoir.first_token, [reservoir.word, reservoir.attributes]),
        (segments.first, [segments.length, segments.kind]),
    ]:
        lengths = np.diff(first[: len(is_kept) + 1])
        kept = np.flatnonzero(np.repeat(is_kept, lengths))
        for column in columns:
            column[: len(kept)] = column.take(kept, 0)
        first[1 : size + 1] = np.cumsum(lengths[is_kept])
    reservoir.records[:size] = sampled_records(reservoir)[is_kept]
    reservoir.status["size"] = size
    reservoir.status["removals"] += 1


def store_reservoir(reservoir: Reservoir, start: int) -> StoredReservoir:
    records, first_segment = sampled_records(reservoir)[start:], reservoir.segments.first
    stop = start + len(records)
    tokens = slice(reservoir.first_token[start], reservoir.first_token[stop])
    segments = slice(first_segment[start], first_segment[stop])
    return StoredReservoir(
        start=start,
        threshold=reservoir.status["threshold"].item(),
        number=Array.of(records["number"]),
        fingerprint=Array.of(records["fingerprint"]),
        priority=Array.of(records["priority"]),
        spans=Array.of(records["spans"]),
        segments=Array.of(np.diff(first_segment[start : stop + 1])),
        segment_length=Array.of(reservoir.segments.length[segments]),
        segment_kind=Array.of(reservoir.segments.kind[segments]),
        word=Array.of(reservoir.word[tokens]),
        attributes=Array.of(reservoir.attributes[tokens]),
    )


def load_reservoir(reservoir: Reservoir, stored: StoredReservoir, kinds: int) -> None:
    """Write stored records over those from `stored.start` on. Raises ValueError if they don't fit."""
    start, segments = stored.start, reservoir.segments
    counts = stored.segments.read(np.int64, -1, low=1, high=len(reservoir.word))
    stop = start + len(counts)
    require(0 <= start <= len(sampled_records(reservoir)) and stop <= len(reservoir.records))
    require(0 < stored.threshold <= 1)
    lengths = stored.segment_length.read(np.int32, int(counts.sum()), low=1, high=len(reservoir.word))
    token_ends = np.cumsum(lengths, dtype=np.int64)[np.cumsum(counts) - 1]
    require((np.diff(token_ends, prepend=0) <= len(reservoir.word) // _LONGEST_SHARE).all())
    segments.first[start + 1 : stop + 1] = segments.first[start] + np.cumsum(counts)
    reservoir.first_token[start + 1 : stop + 1] = reservoir.first_token[start] + token_ends
    require(reservoir.first_token[stop] <= len(reservoir.word))

    own_segments = slice(segments.first[start], segments.first[stop])
    segments.length[own_segments] = lengths
    stored.segment_kind.read_into(segments.kind[own_segments], low=0, high=kinds - 1)
    own_tokens = slice(reservoir.first_token[start], reservoir.first_token[stop])
    stored.word.read_into(reservoir.word[own_tokens])
    stored.attributes.read_into(reservoir.attributes[own_tokens])
    records = reservoir.records[start:stop]
    stored.number.read_into(records["number"], low=0)
    stored.fingerprint.read_into(records["fingerprint"])
    stored.priority.read_into(records["priority"], low=0, high=1)
    stored.spans.read_into(records["spans"], low=0)
    reservoir.status["size"], reservoir.status["threshold"] = stop, stored.threshold
    require(not is_full(reservoir))
