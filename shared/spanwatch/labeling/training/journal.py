"""A generation as stored data: whole, or only what has changed since it was last stored."""

from itertools import islice
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.counts.table import TEMPLATE_MASK, Packed, pack, slots_by_key, unpack
from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.features.feature_templates import EDGES, FINGERPRINTS, LENGTHS, SPANS, STATES, Paths
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.segments import Kind, checked_catalog
from spanwatch.labeling.structure.topology import OUTSIDE, POSITIONS, StoredTopology
from spanwatch.labeling.training.learner import Generation

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]


class Entry(msgspec.Struct):
    """Lists add to those of earlier entries, unless `whole`; cells and all else replace theirs."""

    born: Count
    whole: bool
    paths: Paths
    taught: Count
    retracted: Count
    moved_edges: int
    evicted: Count
    renewed_at: Count
    renew_at: Count
    ceiling: Count
    labels: list[str]
    kinds: list[Kind]
    spellings: dict[int, str]
    judged_topology: StoredTopology | None
    trust: tuple[Array, Array, Array]
    running: tuple[Array, Array, Array]
    cells: tuple[Array, Array, Array, Array, Array, Array, Array]


class Bookmark(NamedTuple):
    """How much of a generation has been stored."""

    evicted: int
    renewed_at: int
    labels: int
    kinds: int
    spellings: int


def bookmark(generation: Generation) -> Bookmark:
    sizes = map(len, (generation.catalog.labels, generation.catalog.kinds, generation.spellings))
    return Bookmark(generation.evicted, generation.renewed_at, *sizes)


def whole_entry(generation: Generation) -> Entry:
    return _entry(generation, None, pack(generation.table, slots_by_key(generation.table), False))


def changes_entry(generation: Generation, since: Bookmark | None) -> Entry:
    """What changed since the bookmark, which then counts as unchanged. Cells can't be taken away, so an
    eviction makes the next entry whole."""
    changed = pack(generation.table, slots_by_key(generation.table, only_changed=True), True)
    if since is None or since.evicted != generation.evicted:
        return whole_entry(generation)
    return _entry(generation, since, changed)


def _entry(generation: Generation, since: Bookmark | None, cells: Packed) -> Entry:
    _, renewed_at, labels, kinds, spellings = since or Bookmark(0, -1, 0, 0, 0)
    catalog, running = generation.catalog, generation.running
    newest = list(islice(reversed(generation.spellings.items()), len(generation.spellings) - spellings))
    return Entry(
        generation.born,
        since is None,
        generation.paths,
        generation.taught,
        generation.retracted,
        generation.moved_edges,
        generation.evicted,
        generation.renewed_at,
        generation.renew_at,
        generation.ceiling,
        list(catalog.labels)[labels:],
        catalog.kinds[kinds:],
        dict(reversed(newest)),
        StoredTopology.of(generation.judged_topology) if renewed_at != generation.renewed_at else None,
        tuple(map(Array.of, generation.trust)),  # type: ignore[arg-type]
        (Array.of(running.tallies[: len(catalog.labels)]), Array.of(running.fit), Array.of(running.bonus)),
        tuple(Array.of(part, sparse=i >= Packed._fields.index("counts")) for i, part in enumerate(cells)),  # type: ignore[arg-type]
    )


def apply_entry(options: Options, entry: Entry, generation: Generation | None) -> Generation:
    """The generation after `entry`. Raises ValueError or LookupError if they do not fit together."""
    labels, kinds = entry.labels, entry.kinds
    if entry.whole:
        generation = Generation(options, entry.paths, entry.born)
    elif generation is None:
        raise ValueError("an earlier change is missing")
    else:
        labels, kinds = [*generation.catalog.labels, *labels], generation.catalog.kinds + kinds
    if entry.whole or entry.labels or entry.kinds:
        generation.catalog = checked_catalog(labels, kinds)
    for name in ("taught", "retracted", "moved_edges", "evicted", "renewed_at", "renew_at", "ceiling"):
        setattr(generation, name, getattr(entry, name))
    generation.spellings |= entry.spellings
    if entry.judged_topology:
        generation.judged_topology = entry.judged_topology.read(len(kinds))
    (now, average, squares), (tallies, fit, bonus) = generation.trust, generation.running
    ranges = [(-1e5, 1e5), (-1e5, 1e5), (0, np.inf), (0, 1e18), (-1e6, 1e6), (-100, 100)]
    targets = now, average, squares, tallies[: len(labels)], fit, bonus
    for target, stored, (low, high) in zip(targets, entry.trust + entry.running, ranges, strict=True):
        target[:] = stored.read(target.dtype.type, *target.shape, low=low, high=high)
    generation.table = unpack(generation.table, _checked_cells(generation, entry))
    StoredTopology.of(generation.topology()).read(len(kinds))  # The cells must make a sound graph too.
    return generation


def _checked_cells(generation: Generation, entry: Entry) -> Packed:
    stored_key, parent, stored_size, stored_column, counts, weight, squares = entry.cells
    key = stored_key.read(np.uint64, -1, low=1)
    size = stored_size.read(np.int32, len(key), low=0, high=1 << 24)
    column = stored_column.read(np.int32, int(size.sum()), low=0, high=(1 << 24) - 1)
    labels, kinds = len(generation.catalog.labels), len(generation.catalog.kinds)
    widths = np.zeros(int(TEMPLATE_MASK) + 1, np.int32)
    widths[: len(generation.contexts.templates)] = OUTSIDE + 1 + labels
    widths[[EDGES, LENGTHS, SPANS, FINGERPRINTS, STATES]] = (
        kinds + 1,
        POSITIONS + 1,
        labels,
        1,
        kinds * POSITIONS,
    )
    require(
        (column < np.repeat(widths[key & TEMPLATE_MASK], size)).all() and widths[key & TEMPLATE_MASK].all()
    )
    row = np.repeat(np.arange(len(key), dtype=np.int64), size)
    require((np.diff(row << 24 | column) > 0).all() and (key[1:] > key[:-1]).all())
    return Packed(
        key,
        parent.read(np.uint64, len(key)),
        size,
        column,
        counts.read(np.int64, len(column), 4, low=0),
        weight.read(np.float32, len(column), 4, low=-1e5, high=1e5),
        squares.read(np.float32, len(column), low=0),
    )
