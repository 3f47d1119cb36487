"""The states that the decoder moves through, and how they are laid out for it.

Each kind has a chain of states, one for each position in its segment, and the last one loops. The decoder
steps eight chains at once, side by side in a panel. A panel is as long as its longest chain. The others
repeat their last state, which changes no path's score.
"""

from typing import NamedTuple

import numpy as np

NESTINGS = 6  # The first score columns describe nesting; the rest are labels.
IMPOSSIBLE = np.float32(-1e30)
KIND = np.dtype(
    [
        ("chain", "u4"),  # Its first state.
        ("last", "u4"),  # Its last state, which loops. Never the first.
        ("label", "u4"),  # Its two score columns.
        ("nesting", "u4"),
        ("opened", "u4"),
        ("depth", "u4"),
        ("seat", "u4"),  # That of its first state. The next state's is eight further on.
    ]
)
PANEL = np.dtype(
    [("label", "u4", 8), ("nesting", "u4", 8), ("opens", "f4", 8), ("top", "u4"), ("size", "u4")]
)


class Panels(NamedTuple):
    """Kind k is in panel k // 8, which has `size` rows of seats from row `top` on."""

    heads: np.ndarray  # PANEL[]
    stay: np.ndarray  # float32[rows, 8]
    leave: np.ndarray  # float32[rows, 8]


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
    """`kinds` come longest chain first, and get their seats here. `follow` is not yet padded."""
    heads, seated = np.zeros((len(kinds) + 7) // 8, PANEL), np.arange(len(kinds))
    sides = kinds.take(np.arange(8 * len(heads)).reshape(-1, 8), mode="clip")
    heads["label"], heads["nesting"], heads["opens"] = sides["label"], sides["nesting"], sides["opened"] > 0
    heads["size"] = sizes = kinds["last"][::8] - kinds["chain"][::8] + 1
    heads["top"] = np.cumsum(sizes) - sizes
    kinds["seat"] = 8 * heads["top"][seated // 8] + seated % 8
    states = seated_states(kinds, heads)
    panels = Panels(heads, np.append(stay, IMPOSSIBLE)[states], np.append(leave, IMPOSSIBLE)[states])
    padded = np.full((len(follow), len(kinds) // 8 * 8 + 8), IMPOSSIBLE)
    padded[:, : len(follow)] = follow
    return Graph(kinds, stacks, np.bincount(kinds["label"]) > 0, padded, stay, leave, panels)


def seated_states(kinds: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """int64[rows, 8]: the state in each seat, or -1 where a panel has no kind."""
    panel = np.repeat(np.arange(len(heads)), heads["size"])[:, None]
    position, k = np.arange(len(panel))[:, None] - heads["top"][panel], 8 * panel + np.arange(8)
    chain, last = (kinds[end].take(k, mode="clip") for end in ("chain", "last"))
    return np.where(k < len(kinds), np.minimum(chain + position, last), -1)
