"""Document frequencies of all the n-grams in a run of documents."""

from typing import NamedTuple

import numpy as np

from spanwatch.jit import njit


class Counts(NamedTuple):
    """The inner nodes above the documents' leaves, parents first. Row 0 is the root, and holds no count."""

    node: np.ndarray  # int32[rows]
    parent: np.ndarray  # int32[rows]; a row
    documents: np.ndarray  # int32[rows]
    first: np.ndarray  # int32[rows]; a row's leaves are `first : first + leaves` of the two arrays below
    leaves: np.ndarray  # int32[rows]
    leaf_position: np.ndarray  # int32[leaves], in depth-first order; counted from the first document's start
    leaf_document: np.ndarray  # int32[leaves]


@njit(cache=True, nogil=True)
def count_documents(nodes: np.ndarray, leaf_parent: np.ndarray, bounds: np.ndarray) -> tuple:
    """The fields of `Counts` for the documents that start at `bounds[:-1]`.

    Each leaf adds 1, each pair of one document's leaves that are neighbors in depth-first order takes 1
    from their lowest common ancestor, and sums run upward (Hui 1992). Every node is visited once, however
    many documents pass through it.
    """
    base, size = bounds[0], bounds[-1] - bounds[0]
    node, up = np.empty(len(nodes), np.int32), np.empty(len(nodes), np.int32)
    leaf_row = np.empty(size, np.int32)
    node[0] = up[0] = nodes[0].mark = 0
    rows = 1
    for document in range(len(bounds) - 1):
        for position in range(bounds[document], bounds[document + 1] - 1):
            above, fresh = leaf_parent[position], 0
            while not (nodes[above].mark < rows and node[nodes[above].mark] == above):
                above, fresh = nodes[above].parent, fresh + 1
            row, above = nodes[above].mark, leaf_parent[position]
            for new in range(rows + fresh - 1, rows - 1, -1):
                node[new], up[new], nodes[above].mark = above, new - 1 if new > rows else row, new
                above = nodes[above].parent
            rows += fresh
            leaf_row[position - base] = rows - 1 if fresh else row

    documents = np.zeros(rows, np.int32)
    for document in range(len(bounds) - 1):
        for position in range(bounds[document] - base, bounds[document + 1] - 1 - base):
            documents[leaf_row[position]] += 1
    leaves = documents.copy()
    for row in range(rows - 1, 0, -1):
        leaves[up[row]] += leaves[row]

    # `jump` is a skew-binary ancestor pointer (Myers 1983): any climb takes logarithmic time.
    first, cursor = np.zeros(rows, np.int32), np.zeros(rows, np.int32)
    jump, level = np.zeros(rows, np.int32), np.zeros(rows, np.int32)
    for row in range(1, rows):
        parent = up[row]
        first[row] = cursor[row] = cursor[parent]
        cursor[parent] += leaves[row]
        level[row], far = level[parent] + 1, jump[parent]
        jump[row] = jump[far] if level[parent] - level[far] == level[far] - level[jump[far]] else parent
    leaf_position, leaf_document = np.empty(leaves[0], np.int32), np.empty(leaves[0], np.int32)
    for document in range(len(bounds) - 1):
        for position in range(bounds[document] - base, bounds[document + 1] - 1 - base):
            rank = cursor[leaf_row[position]]
            cursor[leaf_row[position]] += 1
            leaf_position[rank], leaf_document[rank] = position, document

    latest = np.zeros(len(bounds), np.int32) - 1
    for rank in range(leaves[0]):
        previous, latest[leaf_document[rank]] = latest[leaf_document[rank]], rank
        if previous >= 0:
            row = leaf_row[leaf_position[rank]]
            while first[row] > previous:
                row = jump[row] if first[jump[row]] > previous else up[row]
            documents[row] -= 1
    for row in range(rows - 1, 0, -1):
        documents[up[row]] += documents[row]
    documents[0] = 0
    return node[:rows], up[:rows], documents, first, leaves, leaf_position, leaf_document
