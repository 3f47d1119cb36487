"""Adding the product of a word's vector and a weight matrix to its token's scores."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.features.word_vectors import WordVectors
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel
from spanwatch.native.simd import load4, load16, multiply_add, no_unrolling, store4, store16

_MAX_CACHED_PRODUCTS = 4_096
_MAX_CACHED_CELLS = 100_000


class VectorTerm(NamedTuple):
    vectors: WordVectors
    weights: np.ndarray  # float32[dimensions, width, ROLES]; the width is a multiple of 4
    first_column: int  # The score column that the weights start at.


class ProductCache(NamedTuple):
    """Direct-mapped by row. Rows are in order of frequency, so common words don't evict each other."""

    entries: np.ndarray  # uint32[2 ** n]; 1 + the row whose product is held, or 0
    products: np.ndarray  # float32[2 ** n, width, ROLES]


@kernel(allocates=True)
def new_product_cache(term: VectorTerm, tokens: int) -> ProductCache:
    """Of a size that suits so many tokens."""
    dimensions, width, _ = term.weights.shape
    size = 1
    while dimensions and size < min(tokens, _MAX_CACHED_PRODUCTS) and 2 * size * width < _MAX_CACHED_CELLS:
        size *= 2
    return ProductCache(zeros(size, np.uint32), empty((size, width, ROLES), np.float32))


@kernel()
def add_vector_scores(
    term: VectorTerm, cache: ProductCache, attributes: np.ndarray, scores: np.ndarray
) -> None:
    """Add the term to `scores` (float32[tokens, columns, ROLES]), for the tokens that have `attributes`.

    `cache` holds only products of these weights. Costs O(tokens * width), times the dimensions on a miss.
    """
    no_unrolling()
    if len(term.weights) == 0:
        return
    columns = min(term.weights.shape[1], scores.shape[1] - term.first_column)
    for i in range(len(attributes)):
        entry = attributes[i, term.vectors.attribute]
        if entry == 0:
            continue
        slot = entry & (len(cache.entries) - 1)
        product, own = cache.products[slot], scores[i]
        if cache.entries[slot] != entry:
            cache.entries[slot] = entry
            _multiply(term.vectors.table[entry - 1], term.weights, product)
        for c in range(columns):
            store4(own, term.first_column + c, load4(own, term.first_column + c) + load4(product, c))


@kernel(inline=True)
def _multiply(vector: np.ndarray, weights: np.ndarray, product: np.ndarray) -> None:
    """Four columns at a time. Even and odd dimensions have a sum each, so that the two additions overlap."""
    groups = weights.shape[1] >> 2
    for group in range(groups):
        even = load16(weights, group) * np.float32(vector[0])
        odd = load16(weights, groups + group) * np.float32(vector[1])
        for d in range(2, len(vector), 2):
            even = multiply_add(load16(weights, d * groups + group), np.float32(vector[d]), even)
            odd = multiply_add(load16(weights, (d + 1) * groups + group), np.float32(vector[d + 1]), odd)
        store16(product, group, even + odd)
