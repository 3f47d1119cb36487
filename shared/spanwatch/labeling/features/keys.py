"""A feature's key: a 64-bit hash of what it has read, whose low bits name its feature template."""

import numpy as np

from spanwatch.native.hashing import HASH_MULTIPLIER
from spanwatch.native.jit import kernel

TEMPLATE_MASK = np.uint64(63)
NO_KEY = np.uint64(0)
MAX_TEMPLATES = 59

# The numbers above the feature templates' name the other rows of the counter table.
STATES = 59  # A word's counts by state, for the paper's estimator.
FINGERPRINTS = 60  # How many copies of a record were learned.
SPANS = 61  # Spans by label.
LENGTHS = 62  # A kind's segments by length.
EDGES = 63  # The kinds that followed a kind.


@kernel(inline=True)
def child_key(parent: np.uint64, template: int, value: np.uint64) -> np.uint64:
    """The key of the feature `parent` narrowed by one more value. Never NO_KEY."""
    key = (parent + np.uint64(value) + (np.uint64(template) << np.uint64(40))) * HASH_MULTIPLIER
    return (key ^ (key >> np.uint64(32))) & ~TEMPLATE_MASK | np.uint64(64) | np.uint64(template)


@kernel(inline=True)
def bias_key() -> np.uint64:
    """The key of the bias feature, which every token has. It is template 0, and the root of all others."""
    return child_key(NO_KEY, 0, NO_KEY)
