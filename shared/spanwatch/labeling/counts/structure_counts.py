"""Reading back what `count_structure` has counted."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.counting import kind_key
from spanwatch.labeling.counts.packing import pack
from spanwatch.labeling.counts.table import Table, find_slot
from spanwatch.labeling.features.keys import EDGES, LENGTHS, SPANS
from spanwatch.labeling.structure.topology import Topology
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel


class _Cells(NamedTuple):
    kind: np.ndarray  # int64[cells]
    column: np.ndarray  # int32[cells]
    counts: np.ndarray  # int64[cells, 4]


def read_topology(table: Table, kinds: int) -> Topology:
    edges, lengths = _cells_by_kind(table, EDGES, kinds), _cells_by_kind(table, LENGTHS, kinds)
    return Topology(
        edges=np.column_stack([edges.kind, edges.column - 1, edges.counts[:, 0]]),
        lengths=np.column_stack([lengths.kind, lengths.column, lengths.counts[:, :3]]),
    )


def read_span_counts(table: Table) -> dict[int, int]:
    """By label number. Labels with no span left are left out."""
    spans = _cells_by_kind(table, SPANS, 0)
    return dict(zip(spans.column.tolist(), spans.counts[:, 0].tolist(), strict=True))


def _cells_by_kind(table: Table, template: int, kinds: int) -> _Cells:
    """The cells that are not zero."""
    rows = pack(table, _kind_slots(table, template, kinds))
    used = rows.counts[:, 0] > 0
    return _Cells(np.repeat(np.arange(-1, kinds), rows.size)[used], rows.column[used], rows.counts[used])


@kernel(allocates=True)
def _kind_slots(table: Table, template: int, kinds: int) -> np.ndarray:
    """int64[kinds + 1]: the slots of a template's rows for kinds -1 to `kinds` - 1. Costs O(kinds)."""
    slots = empty(kinds + 1, np.int64)
    for kind in range(-1, kinds):
        slots[kind + 1] = find_slot(table.rows, kind_key(template, kind))
    return slots
