"""The states that the decoder moves through, and how they are packed into SIMD vectors for it.

Each kind has a chain of states, one for each position in its segment, and the last one loops. The decoder
steps a group of eight chains at once, one in each SIMD lane. A group is as long as its longest chain. The
others repeat their last state, which changes no path's score. A *packed state* is an index into that padded
layout. A graph of up to four kinds would leave half of the lanes idle, so its chains are split: the second
half of each lies four lanes to the right of the first.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.native.simd import aligned

NESTINGS = 6  # The first score columns describe nesting; the rest are labels.
OUTSIDE = NESTINGS  # The label column of unlabeled tokens. Label i has column OUTSIDE + 1 + i.
MAX_SPLIT_KINDS = 4
IMPOSSIBLE = np.float32(-1e30)
KIND = np.dtype(
    [
        ("first_state", "u4"),
        ("last_state", "u4"),  # It loops, and is never the first.
        ("label", "u4"),  # The score column of its innermost label.
        ("nesting", "u4"),  # The score column of its depth and of how many spans it opens.
        ("opened", "u4"),  # How many spans open at its first token.
        ("depth", "u4"),  # How many spans cover it.
    ]
)
CHAIN_GROUP = np.dtype(
    [
        ("label", "u4", 8),
        ("nesting", "u4", 8),
        ("opens_span", "f4", 8),  # 1 or 0.
        ("first_row", "u4"),  # A row is eight packed states.
        ("rows", "u4"),
    ]
)


class PackedChains(NamedTuple):
    """Kind k is in lane k % 8 of group k // 8."""

    groups: np.ndarray  # CHAIN_GROUP[]
    stay: np.ndarray  # float32[packed states]
    leave: np.ndarray  # float32[packed states]; less `stay`


class Graph(NamedTuple):
    """K kinds, longest chain first. Index K in `transitions` stands for the string's start and its end."""

    kinds: np.ndarray  # KIND[K]
    stacks: np.ndarray  # int32[K, deepest nesting]; label numbers, outermost first
    has_column: np.ndarray  # bool[columns]; whether it is some kind's label column
    transitions: np.ndarray  # float32[K + 1, K + 1 padded to a multiple of 8]; log probability [from, to]
    stay: np.ndarray  # float32[states]; log probability that the segment goes on after this position
    leave: np.ndarray  # float32[states]; log probability that it ends here
    packed: PackedChains


def pack_graph(
    kinds: np.ndarray, stacks: np.ndarray, transitions: np.ndarray, stay: np.ndarray, leave: np.ndarray
) -> Graph:
    """`kinds` come longest chain first. `transitions` are not yet padded."""
    groups = np.zeros((len(kinds) + 7) // 8, CHAIN_GROUP)
    by_lane = kinds.take(_kinds_by_lane(len(kinds)), mode="clip")
    groups["label"] = by_lane["label"]
    groups["nesting"] = by_lane["nesting"]
    groups["opens_span"] = by_lane["opened"] > 0
    longest = kinds["last_state"][::8] - kinds["first_state"][::8] + 1
    groups["rows"] = longest // 2 + 1 if len(kinds) <= MAX_SPLIT_KINDS else longest
    groups["first_row"] = np.cumsum(groups["rows"]) - groups["rows"]

    states = unpacked_states(kinds, groups)
    packed = PackedChains(
        groups,
        stay=aligned(np.append(stay, IMPOSSIBLE)[states]),
        leave=aligned(np.append(leave - stay, np.float32(0))[states]),
    )
    padded = np.full((max(len(transitions), MAX_SPLIT_KINDS), len(kinds) // 8 * 8 + 8), IMPOSSIBLE)
    padded[: len(transitions), : len(transitions)] = transitions
    return Graph(kinds, stacks, np.bincount(kinds["label"]) > 0, aligned(padded), stay, leave, packed)


def _kinds_by_lane(kinds: int) -> np.ndarray:
    """int64[groups, 8]: the kind in each lane. The last lanes may name kinds that don't exist."""
    lanes = np.arange((kinds + 7) // 8 * 8).reshape(-1, 8)
    return lanes % MAX_SPLIT_KINDS if kinds <= MAX_SPLIT_KINDS else lanes


def unpacked_states(kinds: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """int64[packed states]: the state that each stands for, or -1 for padding."""
    group = np.repeat(np.arange(len(groups)), groups["rows"])
    k = _kinds_by_lane(len(kinds))[group]
    position = (np.arange(len(group)) - groups["first_row"][group]).repeat(8).reshape(-1, 8)
    if len(kinds) <= MAX_SPLIT_KINDS:  # No segment begins in a second half, so its first row is padding.
        position[:, MAX_SPLIT_KINDS:] += len(group) - 1
        k[0, MAX_SPLIT_KINDS:] = len(kinds)
    first = kinds["first_state"].take(k, mode="clip")
    last = kinds["last_state"].take(k, mode="clip")
    return np.where(k < len(kinds), np.minimum(first + position, last), -1).ravel()


def packed_states(graph: Graph) -> np.ndarray:
    """int64[states]: a packed state that stands for each."""
    states = unpacked_states(graph.kinds, graph.packed.groups)
    packed = np.empty(len(graph.stay) + 1, np.int64)  # Padding falls in the last.
    packed[states] = np.arange(len(states))
    return packed[:-1]
