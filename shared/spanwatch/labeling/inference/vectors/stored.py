"""The vector term's weights as a snapshot stores them."""

import numpy as np

from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.features.word_vectors import WordVectors
from spanwatch.labeling.inference.score_index import ScoreIndex
from spanwatch.labeling.inference.vectors.scoring import VectorTerm
from spanwatch.labeling.structure.roles import ROLES

MAX_WEIGHT = 1e4


def read_term(vectors: WordVectors, stored: Array | None, index: ScoreIndex) -> VectorTerm:
    """The term with a snapshot's weights, in the columns that the index writes."""
    dimensions, width = vectors.table.shape[1], index.dense.shape[1]
    require((stored is None) == (dimensions == 0))
    weights = np.zeros((0, 0, ROLES), np.float32)
    if stored is not None:
        weights = stored.read(np.float32, dimensions, -1, ROLES, low=-MAX_WEIGHT, high=MAX_WEIGHT)
    return VectorTerm(vectors, resized(weights[:, index.first_column :], 1, width), index.first_column)


def resized(values: np.ndarray, axis: int, size: int) -> np.ndarray:
    """A contiguous copy that is cut, or padded with zeros, along one axis."""
    copy = np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]), values.dtype)
    shared = (slice(None),) * axis + (slice(min(size, values.shape[axis])),)
    copy[shared] = values[shared]
    return copy
