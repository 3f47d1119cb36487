"""Each node's document count in its last frame, and its moving averages, decayed only when they are read.

An average is kept as a decayed sum. A leaf needs no record: its n-grams occur once, in the frame that its
position lies in.
"""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.baselines.volumes import Clock
from spanwatch.events.statistics.significance import COUNT, LONG, MAX_RAW_LOG_P, SHORT
from spanwatch.native.jit import kernel, prefetch
from spanwatch.suffix_tree.document_counts import PREFETCH_STEPS, is_counted
from spanwatch.text.words import owner_of

AVERAGES = np.dtype(
    [
        ("count", np.int32),  # In frame `updated`.
        ("long", np.float32),  # As of frame `updated`, which it includes.
        ("short", np.float32),  # Likewise.
        ("updated", np.int32),
        ("present", np.float32),  # The decayed number of frames that held it, as of frame `last_seen`.
        ("missed", np.float32),  # Likewise of those that lacked it, since its first.
        ("last_seen", np.int32),  # The last frame with more than a trickle of it.
        ("watched", np.bool_),
    ],
    align=True,
)

_STEADY_FRAMES = 12
_STEADY_MISSES = 0.15  # For each frame that it is in.
_TRICKLE = 0.1  # A count below this share of the usual one is as good as absence.
_MAX_ABSENCE = 64  # Frames, after which a node is no longer watched.


class Watched(NamedTuple):
    steady: int  # How many nodes are still watched.
    stopped: int


@kernel(inline=True)
def inherit(averages: np.ndarray, nodes: np.ndarray, first_new: int, frame_starts: np.ndarray) -> None:
    """Give each node made by a split the past of the edge that it was made on."""
    for node in range(first_new, len(nodes)):
        prefetch(averages, max(nodes[min(node + PREFETCH_STEPS, len(nodes) - 1)].split_from, 0))
        below, new = nodes[node].split_from, averages[node]
        if below > 0:
            averages[node] = averages[below]
            new.watched = False
        elif ~below < frame_starts[-1]:
            new.count, new.long, new.short, new.present = 1, 1.0, 1.0, 1.0
            new.updated = new.last_seen = owner_of(~below, frame_starts)


@kernel(inline=True)
def update(averages: np.ndarray, rows: np.ndarray, clock: Clock, watched: np.ndarray) -> int:
    """Add the rows of a frame's `Counts`. Nodes that have just become steady go in `watched`, while there
    is room; returns their number.
    """
    n = 0
    step = clock.decay[1].long
    for row in range(1, len(rows)):
        prefetch(averages, rows[min(row + PREFETCH_STEPS, len(rows) - 1)].node)
        node, count = averages[rows[row].node], rows[row].documents
        decay = clock.decay[clock.now - node.updated]
        past = node.long * decay.long
        node.count, node.short, node.long = count, node.short * decay.short + count, past + count
        if count * clock.frames >= _TRICKLE * past * clock.activity:
            left = clock.decay[clock.now - node.last_seen].long
            if node.present > 0:
                node.missed = node.missed * left + (step - left) / (1 - step)
            node.present, node.last_seen = node.present * left + 1, clock.now
            if (
                not node.watched
                and node.present >= max(min(_STEADY_FRAMES, 0.5 / (1 - step)), clock.frames / 2)
                and node.missed <= _STEADY_MISSES * node.present
                and n < len(watched)
            ):
                watched[n], node.watched = rows[row].node, True
                n += 1
        node.updated = clock.now
    return n


@kernel(inline=True)
def read(averages: np.ndarray, ref: int, frame_starts: np.ndarray, clock: Clock, sums: np.ndarray) -> None:
    """Set `sums` (float64[3]) to the COUNT, SHORT and LONG of a node or leaf now.

    A node takes constant time, and a leaf a binary search of `frame_starts`.
    """
    count, short, long = 1.0, 1.0, 1.0
    if ref > 0:
        count, short, long = averages[ref].count, averages[ref].short, averages[ref].long
        age = clock.now - averages[ref].updated
    else:
        age = clock.now - owner_of(~ref, frame_starts)
    sums[COUNT] = count if age == 0 else 0
    sums[SHORT] = short * clock.decay[age].short
    sums[LONG] = long * clock.decay[age].long


@kernel(inline=True)
def check_watched(
    nodes: np.ndarray, averages: np.ndarray, watched: np.ndarray, clock: Clock, stopped: np.ndarray
) -> Watched:
    """Test each watched node for having stopped, and move those that are still steady to the front.

    Time is the clock's `exposure`, so that a quiet night is little evidence. A frame holds the phrase with
    an unknown chance; p is that of so long a run without it, under Jeffreys' prior.
    `stopped` is SIGNIFICANT[watched], and gets `node`, a raw `log_p`, and the long sum as `observed`.
    """
    steady = n = 0
    for ref in watched:
        node = averages[ref]
        absence = clock.exposure[-1] - clock.exposure[node.last_seen]
        is_steady = node.missed <= _STEADY_MISSES * node.present and absence <= _MAX_ABSENCE
        if not (is_steady and is_counted(nodes, ref)):
            node.watched = False
            continue
        watched[steady] = ref
        steady += 1
        if absence > 1:
            missed, frames = node.missed + 0.5, node.missed + node.present + 1
            log_p = math.lgamma(missed + absence) - math.lgamma(missed)
            log_p -= math.lgamma(frames + absence) - math.lgamma(frames)
            if log_p <= MAX_RAW_LOG_P:
                stopped[n].node, stopped[n].log_p, stopped[n].observed = ref, log_p, node.long
                n += 1
    return Watched(steady, n)
