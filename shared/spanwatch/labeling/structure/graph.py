"""The states that the decoder moves through, and how they are laid out for it.

Each kind has a chain of states, one for each position in its segment, and the last one loops. The decoder
steps eight chains at once, side by side in a panel. A panel is as long as its longest chain. The others
repeat their last state, which changes no path's score. A graph of up to four kinds is folded: its panel is
half as long, and the second half of each chain lies four places to the right of the first.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.native.simd import aligned

NESTINGS = 6  # The first score columns describe nesting; the rest are labels.
FOLDED_KINDS = 4
IMPOSSIBLE = np.float32(-1e30)
KIND = np.dtype(
    [
        ("chain", "u4"),  # Its first state.
        ("last", "u4"),  # Its last state, which loops. Never the first.
        ("label", "u4"),  # Its two score columns.
        ("nesting", "u4"),
        ("opened", "u4"),
        ("depth", "u4"),
    ]
)
PANEL = np.dtype(
    [("label", "u4", 8), ("nesting", "u4", 8), ("opens", "f4", 8), ("top", "u4"), ("size", "u4")]
)


class Panels(NamedTuple):
    """Kind k is in panel k // 8, which has `size` rows of eight seats from row `top` on."""

    heads: np.ndarray  # PANEL[]
    stay: np.ndarray  # float32[seats]
    leave: np.ndarray  # float32[seats]; less `stay`


class Graph(NamedTuple):
    """Kinds, longest chain first. Index K in `follow` stands for the string's start and its end."""

    kinds: np.ndarray  # KIND[K]
    stacks: np.ndarray  # int32[K, deepest]; label numbers, outermost first
    in_use: np.ndarray  # bool[columns]; whether it is some kind's label column
    follow: np.ndarray  # float32[K + 1, K + 1 padded to a multiple of 8]; log probability, indexed [from, to]
    stay: np.ndarray  # float32[states]; log probability that the segment goes on after this position
    leave: np.ndarray  # float32[states]
    panels: Panels


def lay_out(
    kinds: np.ndarray, stacks: np.ndarray, follow: np.ndarray, stay: np.ndarray, leave: np.ndarray
) -> Graph:
    """`kinds` come longest chain first. `follow` is not yet padded."""
    heads, is_folded = np.zeros((len(kinds) + 7) // 8, PANEL), len(kinds) <= FOLDED_KINDS
    sides = kinds.take(_seated_kinds(len(kinds)), mode="clip")
    heads["label"], heads["nesting"], heads["opens"] = sides["label"], sides["nesting"], sides["opened"] > 0
    sizes = kinds["last"][::8] - kinds["chain"][::8] + 1
    heads["size"] = sizes // 2 + 1 if is_folded else sizes
    heads["top"] = np.cumsum(heads["size"]) - heads["size"]
    states = seated_states(kinds, heads)
    stays, leaves = np.append(stay, IMPOSSIBLE)[states], np.append(leave - stay, np.float32(0))[states]
    padded = np.full((max(len(follow), FOLDED_KINDS), len(kinds) // 8 * 8 + 8), IMPOSSIBLE)
    padded[: len(follow), : len(follow)] = follow
    panels = Panels(heads, aligned(stays), aligned(leaves))
    return Graph(kinds, stacks, np.bincount(kinds["label"]) > 0, aligned(padded), stay, leave, panels)


def _seated_kinds(kinds: int) -> np.ndarray:
    """int64[panels, 8]: the kind in each place. The last places may name kinds that don't exist."""
    places = np.arange((kinds + 7) // 8 * 8).reshape(-1, 8)
    return places % FOLDED_KINDS if kinds <= FOLDED_KINDS else places


def seated_states(kinds: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """int64[seats]: the state in each, or -1 in an empty one."""
    panel = np.repeat(np.arange(len(heads)), heads["size"])
    k = _seated_kinds(len(kinds))[panel]
    position = (np.arange(len(panel)) - heads["top"][panel]).repeat(8).reshape(-1, 8)
    if len(kinds) <= FOLDED_KINDS:  # No segment begins in a second half, so its first row is empty.
        position[:, FOLDED_KINDS:] += len(panel) - 1
        k[0, FOLDED_KINDS:] = len(kinds)
    chain, last = (kinds[end].take(k, mode="clip") for end in ("chain", "last"))
    return np.where(k < len(kinds), np.minimum(chain + position, last), -1).ravel()


def seats_of(graph: Graph) -> np.ndarray:
    """int64[states]: a seat of each."""
    seats, states = np.empty(len(graph.stay) + 1, np.int64), seated_states(graph.kinds, graph.panels.heads)
    seats[states] = np.arange(len(states))
    return seats[:-1]
