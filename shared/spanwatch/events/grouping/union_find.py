"""Disjoint sets of numbers, each known by its least member."""

import numpy as np

from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel


@kernel(allocates=True, inline=True)
def new_sets(size: int) -> np.ndarray:
    """`leader`, with each number in a set of its own."""
    leader = empty(size, np.int64)
    for item in range(size):
        leader[item] = item
    return leader


@kernel(inline=True)
def find_set(leader: np.ndarray, item: int) -> int:
    """The least member of the item's set. Path halving makes it O(log n), amortized."""
    while leader[item] != item:
        leader[item] = leader[leader[item]]
        item = leader[item]
    return item


@kernel(inline=True)
def merge_sets(leader: np.ndarray, a: int, b: int) -> None:
    """Join the sets of `a` and `b`, at the cost of two `find_set`s."""
    a, b = find_set(leader, a), find_set(leader, b)
    leader[max(a, b)] = min(a, b)
