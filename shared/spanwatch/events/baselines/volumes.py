"""How many documents each stream has had, which turns a phrase's past count into an expected one.

Time here is the number of non-empty frames so far.
"""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.options import Options
from spanwatch.events.statistics.correction import GRADUAL, SUDDEN
from spanwatch.events.statistics.significance import COUNT, FRAME_OVER_SHORT, LONG, SHORT
from spanwatch.native.growable import GrowableArray
from spanwatch.native.jit import kernel, typed_once

WARM_UP_FRAMES = 2
ALL_STREAMS = -1  # The row for all streams together.
DECAY = np.dtype([("long", np.float64), ("short", np.float64)])  # What is left of each sum.

# The further columns of `Volumes.sums`: the same three for all copies, and the frames that had any.
_COPIES, _SHORT_COPIES, _LONG_COPIES, _FRAMES, _COLUMNS = range(LONG + 1, LONG + 6)


class Clock(NamedTuple):
    now: int  # This frame's number.
    decay: np.ndarray  # DECAY, by age, up to `now + 1`
    exposure: np.ndarray  # float64[now + 1]; the sum of `activity` up to each frame
    frames: float  # The decayed number of frames, this one included.
    short_frames: float  # The same by the short half-life.
    activity: float  # This frame's documents over the usual number, at most 1.

    def steady_ratio(self, test: int) -> float:
        """A test's present over its past, for something that comes by the clock, whatever the volume."""
        present = self.short_frames if test == GRADUAL else 1.0
        return present / max(self.frames - present, 1e-9)


class Volumes:
    """Each array has a row for each stream, and then one for ALL_STREAMS."""

    clock: Clock
    is_tested: bool  # Whether any stream of the last frame was past warm-up.
    untested_documents: int  # Those of the last frame, copies included, whose stream was not.

    def __init__(self, options: Options) -> None:
        self.sums = np.zeros((1, _COLUMNS))  # Of distinct texts: COUNT, SHORT and LONG.
        self.ratios = np.zeros((1, 3))  # The present over the past, for each test; 0 during warm-up.
        self.copy_ratios = np.zeros((1, 3))  # The same for whole texts.
        self.exposure = GrowableArray(np.float64)
        self._decay = GrowableArray(DECAY)
        self._decayed_frames = self._short_frames = 0.0
        self._long_rate = math.log(2) / options.long_frames
        self._short_rate = math.log(2) / options.short_frames

    def is_warming_up(self, stream: int) -> bool:
        return self.sums.item(stream, _FRAMES) < WARM_UP_FRAMES

    def is_quiet(self, stream: int) -> bool:
        """Whether the last frame has some of its documents, but under half the usual number."""
        count, long = self.sums.item(stream, COUNT), self.sums.item(stream, LONG)
        return 0 < 2 * count * self._decayed_frames < long

    def add_frame(self, stream: np.ndarray, copies: np.ndarray, streams: int) -> None:
        """Count a frame's distinct texts, given the stream and the copies of each."""
        if new := streams + 1 - len(self.sums):
            self.sums = np.concatenate((self.sums[:-1], np.zeros((new, _COLUMNS)), self.sums[-1:]))
            self.ratios, self.copy_ratios = np.zeros((2, streams + 1, 3))
        now = self.exposure.size
        decay, exposure = self._decay.resize(now + 2), self.exposure.resize(now + 1)[: now + 1]
        for age in (0, 1) if now == 0 else (now + 1,):
            decay[age] = math.exp(-self._long_rate * age), math.exp(-self._short_rate * age)
        self.untested_documents = _add_frame(self.sums, self.ratios, self.copy_ratios, stream, copies, decay)
        self.is_tested = self.untested_documents < self.sums.item(ALL_STREAMS, _COPIES)
        self._decayed_frames = self._decayed_frames * math.exp(-self._long_rate) + 1
        self._short_frames = self._short_frames * math.exp(-self._short_rate) + 1
        activity = min(1.0, len(stream) * self._decayed_frames / self.sums.item(ALL_STREAMS, LONG))
        exposure[now] = exposure.item(max(now - 1, 0)) + activity
        self.clock = Clock(now, decay, exposure, self._decayed_frames, self._short_frames, activity)


@typed_once
@kernel(allocates=True)
def _add_frame(
    sums: np.ndarray,
    ratios: np.ndarray,
    copy_ratios: np.ndarray,
    stream: np.ndarray,
    copies: np.ndarray,
    decay: np.ndarray,
) -> int:
    """Update the three arrays of `Volumes`, in time linear in the streams and the documents.

    Returns `untested_documents`. A whole text must stand out both among distinct texts and among all
    copies, so it gets the larger ratio.
    """
    for volume in sums:
        volume[COUNT] = volume[_COPIES] = 0
    for document in range(len(stream)):
        for row in (stream[document], len(sums) - 1):
            sums[row, COUNT] += 1
            sums[row, _COPIES] += copies[document]
    untested = 0
    for row, volume in enumerate(sums):
        past, past_copies = volume[LONG] * decay[1].long, volume[_LONG_COPIES] * decay[1].long
        volume[SHORT] = volume[SHORT] * decay[1].short + volume[COUNT]
        volume[_SHORT_COPIES] = volume[_SHORT_COPIES] * decay[1].short + volume[_COPIES]
        volume[LONG], volume[_LONG_COPIES] = past + volume[COUNT], past_copies + volume[_COPIES]
        for column in range(3):
            ratios[row, column] = copy_ratios[row, column] = 0
        if past < 0.5:  # So long away that it has no baseline left.
            volume[_FRAMES] = 0
        if volume[_FRAMES] >= WARM_UP_FRAMES:
            ratios[row, SUDDEN] = volume[COUNT] / past
            copy_ratios[row, SUDDEN] = max(ratios[row, SUDDEN], volume[_COPIES] / past_copies)
            if volume[LONG] >= 2 * volume[SHORT]:
                ratios[row, GRADUAL] = volume[SHORT] / (volume[LONG] - volume[SHORT])
                ratios[row, FRAME_OVER_SHORT] = volume[COUNT] / max(volume[SHORT], 1)
                if volume[_LONG_COPIES] >= 2 * volume[_SHORT_COPIES]:
                    of_copies = volume[_SHORT_COPIES] / (volume[_LONG_COPIES] - volume[_SHORT_COPIES])
                    copy_ratios[row, GRADUAL] = max(ratios[row, GRADUAL], of_copies)
                    copy_ratios[row, FRAME_OVER_SHORT] = ratios[row, FRAME_OVER_SHORT]
        elif row < len(sums) - 1:
            untested += int(volume[_COPIES])
        if volume[COUNT] > 0:
            volume[_FRAMES] += 1
    return untested
