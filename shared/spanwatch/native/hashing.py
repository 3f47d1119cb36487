"""Multiplicative hashing for kernels. Stored models and frames hold these hashes, so they can't change."""

import numpy as np

from spanwatch.native.jit import kernel

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2 ** 64 over the golden ratio. It is odd, and a product's high bits depend on all bits of the factor."""


@kernel(inline=True)
def absorb(digest: np.uint64, value: np.uint64) -> np.uint64:
    """The hash of a sequence after one more value. The shift mixes the high bits back into the low ones."""
    digest = (digest ^ value) * HASH_MULTIPLIER
    return digest ^ (digest >> np.uint64(29))
