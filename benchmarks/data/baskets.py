"""The market-basket streams of Aggarwal and Yu, "On String Classification in Data Streams" (KDD 2007).

Transactions are made of weighted patterns that overlap and lose items at random, in the manner of
Agrawal and Srikant's generator. The paper gives the mean sizes and the 100 items; the rest is our choice.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from spanwatch.records import Span, TrainingRecord

ITEMS = 100
PATTERNS = 2_000
_BLOCK = 5_000


class Baskets(NamedTuple):
    """T20.I5 is Baskets(20, 5)."""

    size: float
    pattern_size: float


STREAMS = {"mstream1": (Baskets(20, 5), Baskets(10, 2)), "mstream2": (Baskets(20, 4), Baskets(5, 2))}


def embedded_strings(
    base: Baskets, embedded: Baskets, seed: int = 0, own_map: bool = False
) -> Iterator[TrainingRecord]:
    """Endless base strings, each with one embedded string at a random place.

    A string is a transaction's sorted items, mapped to symbols. With `own_map`, embedded strings have a
    map of their own, and so another order of symbols.
    """
    rng = np.random.default_rng(seed)
    base_map, other_map = (np.array([f"s{n}" for n in rng.permutation(ITEMS)], object) for _ in range(2))
    outers = _strings(base, base_map, rng)
    inners = _strings(embedded, other_map if own_map else base_map, rng)
    while True:
        for place, outer, inner in zip(rng.random(_BLOCK).tolist(), outers, inners, strict=False):
            at = int(place * (len(outer) + 1))
            yield TrainingRecord(outer[:at] + inner + outer[at:], [Span(at, at + len(inner), "embedded")])


def _strings(baskets: Baskets, symbols: np.ndarray, rng: np.random.Generator) -> Iterator[list[str]]:
    patterns = _patterns(baskets.pattern_size, rng)
    weights = np.cumsum(rng.exponential(size=PATTERNS))
    corruption = rng.normal(0.5, 0.1**0.5, PATTERNS).clip(0, 0.95)
    while True:
        sizes = rng.poisson(baskets.size, _BLOCK).clip(1, ITEMS - 10)
        held = _transactions(patterns, weights / weights[-1], corruption, sizes, int(rng.integers(2**31)))
        items = symbols[held.nonzero()[1]].tolist()
        yield from (items[start:end] for start, end in pairwise([0, *held.sum(1).cumsum().tolist()]))


def _patterns(mean_size: float, rng: np.random.Generator) -> np.ndarray:
    """int64[PATTERNS, ITEMS], padded with -1. Each takes about half of its items from the one before."""
    patterns = np.full((PATTERNS, ITEMS), -1)
    previous: list[int] = []
    for pattern in patterns:
        size = max(1, rng.poisson(mean_size))
        inherited = rng.permutation(previous).tolist()[: round(size * min(1, rng.exponential(0.5)))]
        pattern[:size] = previous = list(dict.fromkeys(inherited + rng.permutation(ITEMS).tolist()))[:size]
    return patterns


@njit(cache=True)
def _transactions(
    patterns: np.ndarray, cumulative: np.ndarray, corruption: np.ndarray, sizes: np.ndarray, seed: int
) -> np.ndarray:
    """bool[transactions, ITEMS]. Half of the patterns that overflow one are kept for the next."""
    np.random.seed(seed)
    held = np.zeros((len(sizes), ITEMS), np.bool_)
    items, waiting = np.empty(ITEMS, np.int64), 0
    for row, size in enumerate(sizes):
        filled = 0
        while filled < size:
            if not waiting:
                pattern = np.searchsorted(cumulative, np.random.random())
                while patterns[pattern, waiting] >= 0:
                    items[waiting] = patterns[pattern, waiting]
                    waiting += 1
                while waiting and np.random.random() < corruption[pattern]:
                    items[np.random.randint(waiting)] = items[waiting - 1]
                    waiting -= 1
            if filled and filled + waiting > size and np.random.random() < 0.5:
                break
            for item in items[:waiting]:
                filled += not held[row, item]
                held[row, item] = True
            waiting = 0
    return held
