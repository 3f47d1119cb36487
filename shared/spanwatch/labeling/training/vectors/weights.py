"""A learner's weights for the vector term: a nearest-centroid classifier, and what gradient steps add to it.

Centroids learn from a few examples, where gradient steps have hardly begun. They are computed from the
counter table, so they follow retraction, eviction and windows with no state of their own.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.knowledge.table import VECTOR_ONE
from spanwatch.labeling.counts.by_value import ValueCounts, counts_by_value
from spanwatch.labeling.counts.table import Table
from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.features.extractor import FeatureExtractor
from spanwatch.labeling.features.knowledge import ENTRY
from spanwatch.labeling.inference.vectors.scoring import VectorTerm, new_product_cache
from spanwatch.labeling.inference.vectors.stored import MAX_WEIGHT, resized
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.labeling.training.vectors.gradient import VectorLearner

_CENTROID_WEIGHT = 0.45
_CENTROID_PRIOR_WORDS = 3  # Each centroid is smoothed towards the mean of all, as if by so many words.
_FADING_WORDS = 1_000  # Centroids count for less as the taught words outnumber these.


class StoredVectorWeights(NamedTuple):
    current: Array
    average: Array
    squares: Array
    centroids: Array


class VectorWeights:
    """Without knowledge there are no dimensions, and all arrays are empty."""

    def __init__(self, extractor: FeatureExtractor) -> None:
        self._extractor = extractor
        dimensions = extractor.vectors.table.shape[1]
        self._current = np.zeros((dimensions, 0, ROLES), np.float32)
        self._average = self._current.copy()
        self._squares = np.zeros((0, dimensions), np.float32)
        self._centroids = np.zeros((dimensions, 0), np.float32)  # Their share of both kinds of weights.

    def learner(self, columns: int) -> VectorLearner:
        """Views for kernels to change. They hold until the next call of this or of `refresh_centroids`."""
        self._widen(columns)
        term = VectorTerm(self._extractor.vectors, self._current, 0)
        return VectorLearner(term, self._average, self._squares, new_product_cache(term, 1))

    def refresh_centroids(self, table: Table, columns: int) -> None:
        if not len(self._average):
            return
        self._widen(columns)
        centroids = self._estimate_centroids(table, len(self._squares))
        change, self._centroids = centroids - self._centroids, centroids
        self._current += change[:, :, None]
        self._average += change[:, :, None]

    def for_snapshot(self, table: Table, columns: int) -> Array | None:
        """The average weights of the first `columns`, with centroids that are up to date."""
        if not len(self._average):
            return None
        change = self._estimate_centroids(table, columns) - resized(self._centroids, 1, columns)
        return Array.of(resized(self._average, 1, columns) + change[:, :, None])

    def stored(self, columns: int) -> StoredVectorWeights | None:
        if not len(self._average):
            return None
        return StoredVectorWeights(
            current=Array.of(resized(self._current, 1, columns)),
            average=Array.of(resized(self._average, 1, columns)),
            squares=Array.of(resized(self._squares, 0, columns)),
            centroids=Array.of(resized(self._centroids, 1, columns)),
        )

    def restore(self, stored: StoredVectorWeights | None, columns: int) -> None:
        dimensions = len(self._average)
        require((stored is None) == (dimensions == 0))
        if stored is not None:
            bounds = {"low": -MAX_WEIGHT, "high": MAX_WEIGHT}
            self._current = stored.current.read(np.float32, dimensions, columns, ROLES, **bounds)
            self._average = stored.average.read(np.float32, dimensions, columns, ROLES, **bounds)
            self._squares = stored.squares.read(np.float32, columns, dimensions, low=0)
            self._centroids = stored.centroids.read(np.float32, dimensions, columns, **bounds)

    def _widen(self, columns: int) -> None:
        width = (columns + 3) // 4 * 4
        if width > len(self._squares):
            self._current = resized(self._current, 1, width)
            self._average = resized(self._average, 1, width)
            self._squares = resized(self._squares, 0, width)
            self._centroids = resized(self._centroids, 1, width)

    def _estimate_centroids(self, table: Table, columns: int) -> np.ndarray:
        vectors = self._extractor.vectors.table
        taught = counts_by_value(table, self._extractor.template_number(ENTRY), len(vectors))
        return centroid_weights(vectors, taught, columns)


def centroid_weights(vectors: np.ndarray, taught: ValueCounts, columns: int) -> np.ndarray:
    """float32[dimensions, columns]: the linear discriminant of unit-variance Gaussians, scaled down.

    A column's Gaussian is centered on the mean of the distinct words that were taught under it.
    """
    words = np.bincount(taught.column, minlength=columns)
    sums = np.zeros((columns, vectors.shape[1]))
    for column in np.flatnonzero(words):
        sums[column] = vectors[taught.value[taught.column == column] - 1].sum(0, np.int32) / VECTOR_ONE
    mean = sums.sum(0) / max(words.sum(), 1)
    weights = (sums - words[:, None] * mean) / (words[:, None] + _CENTROID_PRIOR_WORDS)
    weights[:, -1] = -(weights * (mean + weights / 2))[:, :-1].sum(1)
    scale = _CENTROID_WEIGHT / np.sqrt(1 + words.sum() / _FADING_WORDS)
    return np.ascontiguousarray(weights.T * (scale / VECTOR_ONE), np.float32)
