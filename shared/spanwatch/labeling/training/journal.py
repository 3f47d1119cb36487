"""A learner's state as stored data: whole, or only what has changed since it was last stored."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.counts.packing import PackedRows, pack, take_changed_cells, unpack
from spanwatch.labeling.counts.table import slots_by_key
from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.extractor import FeatureExtractor
from spanwatch.labeling.features.feature_templates import TemplateSpecs
from spanwatch.labeling.features.keys import EDGES, FINGERPRINTS, LENGTHS, SPANS, STATES, TEMPLATE_MASK
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.labeling.structure.segments import Kind, checked_catalog
from spanwatch.labeling.structure.topology import POSITIONS, StoredTopology
from spanwatch.labeling.training.rehearsal import StoredRehearsal, load_rehearsal, store_rehearsal
from spanwatch.labeling.training.reservoir import (
    StoredReservoir,
    load_reservoir,
    sampled_records,
    store_reservoir,
)
from spanwatch.labeling.training.state import LearnerState
from spanwatch.labeling.training.vectors.weights import StoredVectorWeights

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]


class StoredWeights(NamedTuple):
    current: Array
    average: Array
    squares: Array


class StoredStats(NamedTuple):
    span_counts: Array
    calibration: Array
    span_bonus: Array


class StoredCells(NamedTuple):
    """As `PackedRows`."""

    key: Array
    parent: Array
    size: Array
    column: Array
    counts: Array
    corrections: Array
    squares: Array


class JournalEntry(msgspec.Struct):
    """Labels, kinds and spellings add to those of earlier entries, unless `is_whole`. The rest replaces."""

    first_record: Count = msgspec.field(name="born")
    is_whole: bool = msgspec.field(name="whole")
    templates: TemplateSpecs = msgspec.field(name="paths")
    records_learned: Count = msgspec.field(name="taught")
    records_retracted: Count = msgspec.field(name="retracted")
    moved_edges: int
    cells_evicted: Count = msgspec.field(name="evicted")
    graph_built_at: Count = msgspec.field(name="renewed_at")
    graph_due_at: Count = msgspec.field(name="renew_at")
    max_cells: Count = msgspec.field(name="ceiling")
    labels: list[str]
    kinds: list[Kind]
    spellings: dict[int, str]
    graph_topology: StoredTopology | None = msgspec.field(name="judged_topology")  # None if unchanged.
    weights: StoredWeights = msgspec.field(name="trust")
    stats: StoredStats = msgspec.field(name="running")
    cells: StoredCells
    # Format 3 has none of these.
    tokenizer: int = 1
    reservoir: StoredReservoir | None = None
    rehearsal: StoredRehearsal | None = None
    vector_weights: StoredVectorWeights | None = None


class Bookmark(NamedTuple):
    """How much of a state has been stored."""

    cells_evicted: int = 0
    records_retracted: int = 0
    graph_built_at: int = -1
    labels: int = 0
    kinds: int = 0
    spellings: int = 0
    sampled_records: int = 0
    sample_removals: int = 0


def bookmark(state: LearnerState) -> Bookmark:
    return Bookmark(
        cells_evicted=state.cells_evicted,
        graph_built_at=state.graph_built_at,
        labels=len(state.catalog.labels),
        kinds=len(state.catalog.kinds),
        spellings=len(state.spellings),
        records_retracted=state.records_retracted,
        sampled_records=len(sampled_records(state.reservoir)),
        sample_removals=state.reservoir.status["removals"].item(),
    )


def to_entry(state: LearnerState) -> JournalEntry:
    """The whole state."""
    return _entry(state, None, pack(state.table, slots_by_key(state.table)))


def take_changes_entry(state: LearnerState, since: Bookmark | None) -> JournalEntry:
    """What changed since the bookmark, which then counts as unchanged.

    An entry can't take cells away, so the first after an eviction or a retraction is whole.
    """
    changed = take_changed_cells(state.table)
    if since is None or (since.cells_evicted, since.records_retracted) != (
        state.cells_evicted,
        state.records_retracted,
    ):
        return to_entry(state)
    return _entry(state, since, changed)


def _entry(state: LearnerState, since: Bookmark | None, cells: PackedRows) -> JournalEntry:
    stored, catalog, stats = since or Bookmark(), state.catalog, state.stats
    new_spellings = list(islice(reversed(state.spellings.items()), len(state.spellings) - stored.spellings))
    has_new_graph = stored.graph_built_at != state.graph_built_at
    has_only_grown = stored.sample_removals == state.reservoir.status["removals"].item()
    return JournalEntry(
        first_record=state.first_record,
        is_whole=since is None,
        templates=state.extractor.specs,
        records_learned=state.records_learned,
        records_retracted=state.records_retracted,
        moved_edges=state.moved_edges,
        cells_evicted=state.cells_evicted,
        graph_built_at=state.graph_built_at,
        graph_due_at=state.graph_due_at,
        max_cells=state.max_cells,
        labels=list(catalog.labels)[stored.labels :],
        kinds=catalog.kinds[stored.kinds :],
        spellings=dict(reversed(new_spellings)),
        graph_topology=StoredTopology.of(state.graph_topology) if has_new_graph else None,
        weights=StoredWeights(
            current=Array.of(state.weights.current),
            average=Array.of(state.weights.average),
            squares=Array.of(state.weights.squares),
        ),
        vector_weights=state.vector_weights.stored(state.columns),
        stats=StoredStats(
            span_counts=Array.of(stats.span_counts[: len(catalog.labels)]),
            calibration=Array.of(stats.calibration),
            span_bonus=Array.of(stats.span_bonus),
        ),
        cells=StoredCells(
            key=Array.of(cells.key),
            parent=Array.of(cells.parent),
            size=Array.of(cells.size),
            column=Array.of(cells.column),
            counts=Array.of(cells.counts, sparse=True),
            corrections=Array.of(cells.corrections, sparse=True),
            squares=Array.of(cells.squares, sparse=True),
        ),
        tokenizer=state.extractor.tokenizer,
        reservoir=store_reservoir(state.reservoir, stored.sampled_records if has_only_grown else 0),
        rehearsal=store_rehearsal(state.rehearsal, state.columns),
    )


def from_entry(
    entry: JournalEntry, earlier: LearnerState | None, options: Options, annotators: Sequence[Annotator]
) -> LearnerState:
    """The state after `entry`, which takes over `earlier`. Raises ValueError or LookupError for damage."""
    labels, kinds = entry.labels, entry.kinds
    if entry.is_whole:
        extractor = FeatureExtractor(options.tokens, entry.templates, annotators, entry.tokenizer)
        state = LearnerState(options, extractor, entry.first_record)
    elif earlier is None:
        raise ValueError("an earlier change is missing")
    else:
        state = earlier
        labels, kinds = [*state.catalog.labels, *labels], state.catalog.kinds + kinds
    if entry.is_whole or entry.labels or entry.kinds:
        state.catalog = checked_catalog(labels, kinds)
    state.records_learned = entry.records_learned
    state.records_retracted = entry.records_retracted
    state.moved_edges = entry.moved_edges
    state.cells_evicted = entry.cells_evicted
    state.graph_built_at = entry.graph_built_at
    state.graph_due_at = entry.graph_due_at
    state.max_cells = entry.max_cells
    state.spellings |= entry.spellings
    if entry.graph_topology:
        state.graph_topology = entry.graph_topology.read(len(kinds))
    entry.weights.current.read_into(state.weights.current, low=-1e5, high=1e5)
    entry.weights.average.read_into(state.weights.average, low=-1e5, high=1e5)
    entry.weights.squares.read_into(state.weights.squares, low=0, high=np.inf)
    entry.stats.span_counts.read_into(state.stats.span_counts[: len(labels)], low=0, high=1e18)
    entry.stats.calibration.read_into(state.stats.calibration, low=-1e6, high=1e6)
    entry.stats.span_bonus.read_into(state.stats.span_bonus, low=-100, high=100)
    if entry.reservoir:
        load_reservoir(state.reservoir, entry.reservoir, len(kinds))
    if entry.rehearsal:
        load_rehearsal(state.rehearsal, entry.rehearsal, state.columns)
    state.vector_weights.restore(entry.vector_weights, state.columns)
    state.table = unpack(state.table, _checked_cells(state, entry.cells))
    StoredTopology.of(state.topology()).read(len(kinds))  # The cells must make a sound graph too.
    return state


def _checked_cells(state: LearnerState, cells: StoredCells) -> PackedRows:
    key = cells.key.read(np.uint64, -1, low=1)
    size = cells.size.read(np.int32, len(key), low=0, high=1 << 24)
    column = cells.column.read(np.int32, int(size.sum()), low=0, high=(1 << 24) - 1)
    kinds = len(state.catalog.kinds)
    widths = np.zeros(int(TEMPLATE_MASK) + 1, np.int32)  # How many columns each template's rows can have.
    widths[: len(state.extractor.features.templates)] = state.columns
    widths[EDGES] = kinds + 1
    widths[LENGTHS] = POSITIONS + 1
    widths[SPANS] = len(state.catalog.labels)
    widths[FINGERPRINTS] = 1
    widths[STATES] = kinds * POSITIONS
    row_widths = widths[key & TEMPLATE_MASK]
    require(row_widths.all() and (column < np.repeat(row_widths, size)).all())
    row = np.repeat(np.arange(len(key), dtype=np.int64), size)
    require((np.diff(row << 24 | column) > 0).all() and (key[1:] > key[:-1]).all())
    return PackedRows(
        key=key,
        parent=cells.parent.read(np.uint64, len(key)),
        size=size,
        column=column,
        counts=cells.counts.read(np.int64, len(column), ROLES, low=0),
        corrections=cells.corrections.read(np.float32, len(column), ROLES, low=-1e5, high=1e5),
        squares=cells.squares.read(np.float32, len(column), low=0),
    )
