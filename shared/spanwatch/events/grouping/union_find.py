"""Disjoint sets of numbers, each known by its least member. `leader` starts as `np.arange(n)`."""

import numpy as np

from spanwatch.native.jit import kernel


@kernel(inline=True)
def find_set(leader: np.ndarray, item: int) -> int:
    """The least member of the item's set. Path halving makes it O(log n), amortized."""
    while leader[item] != item:
        leader[item] = leader[leader[item]]
        item = leader[item]
    return item


@kernel(inline=True)
def merge_sets(leader: np.ndarray, a: int, b: int) -> None:
    a, b = find_set(leader, a), find_set(leader, b)
    leader[max(a, b)] = min(a, b)
