"""Document frequencies of all the n-grams in a run of documents."""

from typing import NamedTuple

import numpy as np

from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel, prefetch

ROW = np.dtype(
    [
        ("node", np.uint32),
        ("parent", np.uint32),  # A row.
        ("documents", np.uint32),
        ("first", np.uint32),  # Its leaves are `first : first + leaves` of those in `Counts`.
        ("leaves", np.uint32),
    ]
)
LEAF = np.dtype([("position", np.uint32), ("document", np.uint32)])  # Counted from the first document.
MAX_COUNTED_WORDS = 100  # Words. A longer phrase is counted as its first so many are.
PREFETCH_STEPS = 16  # How many steps early a loop asks for what it will need from a large array.


class Counts(NamedTuple):
    rows: np.ndarray  # ROW; the counted nodes above some documents' leaves, parents first. Row 0 is the root.
    leaves: np.ndarray  # LEAF; those leaves, in depth-first order


def most_rows(nodes: int, positions: int) -> int:
    """A bound on the rows of `Counts` for so many positions in a tree of so many nodes."""
    return min(nodes, 1 + positions * MAX_COUNTED_WORDS)


@kernel(inline=True)
def is_counted(nodes: np.ndarray, node: int) -> bool:
    """Whether a phrase of at most MAX_COUNTED_WORDS words leads to it.

    Near-copies of a text of L words can make L²/2 nodes, and each later copy lies under all of them.
    """
    return nodes[node].depth <= MAX_COUNTED_WORDS or nodes[nodes[node].parent].depth < MAX_COUNTED_WORDS


@kernel(inline=True)
def climb_to_counted(nodes: np.ndarray, node: int) -> int:
    """The nearest counted node at or above this one.

    It shortens the path as it climbs (path halving, as in union-find), so the `parent` of an uncounted node
    may skip some nodes. A tree that removes documents can't allow that.
    """
    while not is_counted(nodes, node):
        if not is_counted(nodes, nodes[node].parent):
            nodes[node].parent = nodes[nodes[node].parent].parent
        node = nodes[node].parent
    return node


@kernel(allocates=True)
def count_documents(nodes: np.ndarray, leaf_parent: np.ndarray, bounds: np.ndarray, room: Counts) -> Counts:
    """Count the n-grams of the documents that start at `bounds[:-1]`, into the front of `room`.

    Each leaf adds 1, each pair of one document's leaves that are neighbors in depth-first order takes 1
    from their lowest common ancestor, and sums run upward (Hui 1992). Every node is visited once, however
    many documents pass through it. `bounds` is int64[documents + 1], ascending positions in `leaf_parent`.
    `room` has a leaf for each position, and `most_rows`. It overwrites the nodes' `scratch`.
    The root's count is 0.
    """
    base, size = bounds[0], bounds[-1] - bounds[0]
    node, up = empty(len(room.rows), np.uint32), empty(len(room.rows), np.uint32)
    leaf_row = empty(size, np.int32)
    node[0] = up[0] = nodes[0].scratch = 0
    n, last = 1, bounds[-1] - 1
    for document in range(len(bounds) - 1):
        for position in range(bounds[document], bounds[document + 1] - 1):
            prefetch(nodes, leaf_parent[min(position + PREFETCH_STEPS, last)])
            prefetch(nodes, nodes[leaf_parent[min(position + PREFETCH_STEPS // 2, last)]].parent)
            lowest = climb_to_counted(nodes, leaf_parent[position])
            above, fresh = lowest, 0
            while not (nodes[above].scratch < n and node[nodes[above].scratch] == above):
                above, fresh = nodes[above].parent, fresh + 1
            row, above = nodes[above].scratch, lowest
            for new in range(n + fresh - 1, n - 1, -1):
                node[new], up[new], nodes[above].scratch = above, new - 1 if new > n else row, new
                above = nodes[above].parent
            n += fresh
            leaf_row[position - base] = n - 1 if fresh else row
        leaf_row[bounds[document + 1] - 1 - base] = -1

    rows = room.rows[:n]
    for row in range(n):
        new_row = rows[row]
        new_row.node, new_row.parent = node[row], up[row]
        new_row.documents = new_row.first = new_row.leaves = 0
    for row in leaf_row:
        if row >= 0:
            rows[row].documents += 1
    for row in range(n - 1, -1, -1):
        rows[row].leaves += rows[row].documents
        if row:
            rows[up[row]].leaves += rows[row].leaves

    # `jump` is a skew-binary ancestor pointer (Myers 1983): any climb takes logarithmic time.
    cursor, jump, level = zeros(n, np.uint32), zeros(n, np.uint32), zeros(n, np.uint32)
    branch = zeros(n, np.uint32)  # The first leaf that starts with the same word.
    for row in range(1, n):
        parent = up[row]
        rows[row].first = cursor[row] = cursor[parent]
        cursor[parent] += rows[row].leaves
        branch[row] = branch[parent] if parent else cursor[row]
        level[row], far = level[parent] + 1, jump[parent]
        jump[row] = jump[far] if level[parent] + level[jump[far]] == level[far] + level[far] else parent
    leaves, row_of = room.leaves[: rows[0].leaves], empty(rows[0].leaves, np.uint32)
    document = 0
    for position, row in enumerate(leaf_row):
        if row < 0:
            document += 1
            continue
        rank = cursor[row]
        cursor[row] += 1
        leaves[rank].position, leaves[rank].document, row_of[rank] = position, document, row

    latest = zeros(len(bounds), np.uint32)  # One more than the rank of each document's last leaf.
    for rank, row in enumerate(row_of):
        previous, latest[leaves[rank].document] = np.int64(latest[leaves[rank].document]) - 1, rank + 1
        if previous >= branch[row] and row:  # Else they meet at the root.
            while rows[row].first > previous:
                row = jump[row] if rows[jump[row]].first > previous else up[row]
            rows[row].documents -= 1
    for row in range(n - 1, 0, -1):
        rows[up[row]].documents += rows[row].documents
    rows[0].documents = 0
    return Counts(rows, leaves)
