"""Each node's document count in its last frame, and its moving averages, decayed only when they are read.

An average is kept as a decayed sum. Time is the number of non-empty frames so far. A leaf needs no
record: its n-grams occur once, in the frame that its position lies in.
"""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.statistics.significance import CANDIDATE, FOUND
from spanwatch.native.jit import kernel, prefetch
from spanwatch.suffix_tree.document_counts import AHEAD, is_counted
from spanwatch.text.words import owner_of

TALLY = np.dtype(
    [
        ("count", np.int32),  # These three are as of frame `stamp`, and include it.
        ("long", np.float32),
        ("short", np.float32),
        ("stamp", np.int32),
        ("present", np.float32),  # Decayed numbers of frames with and without it, as of frame `seen`,
        ("missed", np.float32),  # counted from its first one.
        ("seen", np.int32),
        ("watched", np.bool_),
    ],
    align=True,
)
FADE = np.dtype([("long", np.float64), ("short", np.float64)])  # What is left of each sum.
COUNT, SHORT, LONG = range(3)  # The columns that `read` returns.

_STEADY_FRAMES = 12
_STEADY_MISSES = 0.15  # For each frame that it is in.
_TRICKLE = 0.1  # A count below this share of the usual one is as good as absence.


class Clock(NamedTuple):
    now: int  # This frame's number.
    long_rate: float  # The long sum fades by exp(-rate) each frame.
    fades: np.ndarray  # FADE, by age, up to `now + 1`
    exposure: np.ndarray  # float64[now + 1]; the sum of `busyness` up to each frame
    frames: float  # The decayed number of frames, this one included.
    busyness: float  # This frame's documents over the usual number, at most 1.


@kernel(inline=True)
def inherit(tally: np.ndarray, nodes: np.ndarray, first_new: int, frame_starts: np.ndarray) -> None:
    """Give each node made by a split the past of the edge that it was made on."""
    for node in range(first_new, len(nodes)):
        prefetch(tally, max(nodes[min(node + AHEAD, len(nodes) - 1)].split_from, 0))
        below, new = nodes[node].split_from, tally[node]
        if below > 0:
            tally[node] = tally[below]
            new.watched = False
        elif ~below < frame_starts[-1]:
            new.count, new.long, new.short, new.present = 1, 1.0, 1.0, 1.0
            new.stamp = new.seen = owner_of(~below, frame_starts)


@kernel(inline=True)
def update(tally: np.ndarray, rows: np.ndarray, clock: Clock, watched: np.ndarray) -> int:
    """Add the rows of a frame's `Counts`. Nodes that have just become steady go in `watched`, while there
    is room; returns their number.
    """
    n = 0
    step = clock.fades[1].long
    for row in range(1, len(rows)):
        prefetch(tally, rows[min(row + AHEAD, len(rows) - 1)].node)
        node, count = tally[rows[row].node], rows[row].documents
        fades = clock.fades[clock.now - node.stamp]
        past, node.short = node.long * fades.long, node.short * fades.short + count
        node.long, node.count = past + count, count
        if count * clock.frames >= _TRICKLE * past * clock.busyness:
            fade = clock.fades[clock.now - node.seen].long
            if node.present > 0:
                node.missed = node.missed * fade + (step - fade) / (1 - step)
            node.present, node.seen = node.present * fade + 1, clock.now
            if (
                not node.watched
                and node.present >= max(min(_STEADY_FRAMES, 0.5 / (1 - step)), clock.frames / 2)
                and node.missed <= _STEADY_MISSES * node.present
                and n < len(watched)
            ):
                watched[n], node.watched = rows[row].node, True
                n += 1
        node.stamp = clock.now
    return n


@kernel(allocates=True)
def read(tally: np.ndarray, refs: np.ndarray, frame_starts: np.ndarray, clock: Clock) -> np.ndarray:
    """float64[refs, 3]: the count, short sum and long sum of each node or leaf now; zeros for a ref of 0."""
    sums = np.zeros((len(refs), 3))
    for i, ref in enumerate(refs):
        if ref == 0:
            continue
        count, short, long = 1.0, 1.0, 1.0
        if ref > 0:
            count, short, long = tally[ref].count, tally[ref].short, tally[ref].long
            age = clock.now - tally[ref].stamp
        else:
            age = clock.now - owner_of(~ref, frame_starts)
        sums[i, COUNT] = count if age == 0 else 0
        sums[i, SHORT] = short * clock.fades[age].short
        sums[i, LONG] = long * clock.fades[age].long
    return sums


@kernel(allocates=True, inline=True)
def check_watched(nodes: np.ndarray, tally: np.ndarray, watched: np.ndarray, exposure: np.ndarray) -> tuple:
    """Test each watched node for having stopped, and drop from `watched` those that are no longer steady.

    Returns how many remain, and the candidates: FOUND, with `node`, `log_p` and the long sum as `observed`.
    Time is the `exposure` of `Clock`, so that a quiet night is little evidence. A frame holds the
    phrase with an unknown chance; p is that of so long a run without it, under Jeffreys' prior.
    """
    stopped = np.empty(len(watched), FOUND)
    kept = n = 0
    for ref in watched:
        node = tally[ref]
        absence = exposure[-1] - exposure[node.seen]
        if node.missed > _STEADY_MISSES * node.present or absence > 64 or not is_counted(nodes, ref):
            node.watched = False
            continue
        watched[kept] = ref
        kept += 1
        if absence > 1:
            missed, frames = node.missed + 0.5, node.missed + node.present + 1
            log_p = math.lgamma(missed + absence) - math.lgamma(missed)
            log_p -= math.lgamma(frames + absence) - math.lgamma(frames)
            stopped[n].node, stopped[n].log_p, stopped[n].observed = ref, log_p, node.long
            n += log_p <= CANDIDATE
    return kept, stopped[:n]
