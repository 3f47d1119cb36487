"""The number of documents in each stream and in the whole input, watched in every frame, empty ones too."""

import math
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.events.frames.frame import Frame
from spanwatch.events.long_term.seasonal import (
    DOWN,
    EXCURSION_Z,
    MIN_Z,
    RUN,
    SERIES,
    WARM_UP_FRAMES,
    Step,
    advance,
    can_follow_clocks,
    follow_clocks,
)
from spanwatch.events.long_term.summer_time import Period, period_at
from spanwatch.events.options import WEEK, Options
from spanwatch.native.jit import typed_once

_WHOLE_INPUT = 0  # Its row. Those of the streams follow.
_REPORTED = ["since", "total_observed", "total_expected", "z", "is_sudden", "threshold"]
_MAX_EMPTY_FRAMES = 5000  # Of one gap. The rest is skipped.
_MAX_OUTAGES = 16
_advance = typed_once(advance)
_time, _stream = attrgetter("time"), attrgetter("stream")


class Excursion(NamedTuple):
    """A count that is well off its expectation in the last frame."""

    is_whole_input: bool
    stream: str | None  # For the whole input, its only stream if it has just one.
    is_drop: bool
    z: float
    threshold: float  # Past this it is significant.
    since: int
    observed: float  # Since then.
    expected: float
    in_frame: float  # The last frame's count.
    excess: float  # Of that count over its expectation.


class Stretch(NamedTuple):
    """Frames of which only the last may have excursions."""

    last: int  # Its start.
    frames: int
    excursions: list[Excursion]


class StoredTraffic(msgspec.Struct):
    streams: list[str | None] = []
    table: bytes = b""  # Compressed, as `runs` is.
    runs: bytes = b""
    outages: list[tuple[float, float]] = []


class Traffic:
    def __init__(self, options: Options, stored: StoredTraffic) -> None:
        self._options = options
        self._level_decay = 0.5 ** (1 / options.long_frames)
        self._rows = {name: row for row, name in enumerate(stored.streams, 1)}
        table = np.frombuffer(bytearray(stored.table and zlib.decompress(stored.table)), SERIES)
        runs = np.frombuffer(bytearray(stored.runs and zlib.decompress(stored.runs)), RUN)
        self._set_series(table, runs.reshape(-1, 2))
        self._outages = stored.outages
        self._period: Period | None = None  # That of the last frame.
        if len(self._table) != len(self._runs) or len(self._table) not in (0, len(self._rows) + 1):
            raise ValueError("its streams and their baselines differ in number")

    @property
    def streams(self) -> int:
        return len(self._rows)

    def stored(self) -> StoredTraffic:
        table, runs = (zlib.compress(array.tobytes(), 1) for array in (self._table, self._runs))
        return StoredTraffic(list(self._rows), table, runs, self._outages)

    def excuse(self, start: float, end: float) -> None:
        """Documents of this period may be missing, so its frames are neither tested nor learned from."""
        if self._outages and start <= self._outages[-1][1]:
            earlier = self._outages.pop()
            start, end = min(start, earlier[0]), max(end, earlier[1])
        self._outages = [*self._outages[-_MAX_OUTAGES:], (start, end)]

    def add_gap(self, first: int, end: int) -> Iterator[Stretch]:
        """Count the empty frames from `first` up to `end`."""
        length, counts = self._options.frame, np.zeros(len(self._table))
        longest = max(WEEK, 12 * length)
        start, stop = first, min(end, first + longest, first + _MAX_EMPTY_FRAMES * length)
        while start < stop:
            is_near_outage = bool(self._outages) and self._outages[-1][1] > start
            stretch = self._add(counts, start, 1.0, 1 if is_near_outage else -((start - stop) // length))
            yield stretch
            start = stretch.last + length
        if end - first > longest:  # What comes after so long is another stream.
            self._keep(np.zeros(len(self._table), bool))

    def add_frame(self, frame: Frame) -> list[Excursion]:
        """A late document is not part of this frame's count. It makes up for a drop at its own time."""
        documents, start = frame.received, frame.start
        late = bisect_left(documents, start, key=_time) if documents and documents[0].time < start else 0
        by_stream = dict(zip(frame.streams, frame.stream_sizes, strict=True))
        if late:
            by_stream = Counter(map(_stream, documents[late:]))
        if documents and (start % WEEK < self._options.frame or not by_stream.keys() <= self._rows.keys()):
            self._renew_streams([name for name, count in by_stream.items() if count], start)
        for document in documents[:late] if len(self._table) else ():
            self._add_late(document.time, document.stream)
        counts = [0.0] * len(self._table)
        for name, count in by_stream.items():
            if name in self._rows:
                counts[self._rows[name]] = count
        if counts:
            counts[_WHOLE_INPUT] = len(documents) - late
        # A frame may be the last of a file, and cut short. It surely lasted until its last document.
        covered = (documents[-1].time - start) / self._options.frame if late < len(documents) else 1.0
        return self._add(np.array(counts, np.float64), start, covered, 1).excursions

    def _add(self, counts: np.ndarray, start: int, covered: float, frames: int) -> Stretch:
        options = self._options
        if self._outages and any(low < start + options.frame and start < high for low, high in self._outages):
            counts = np.where(counts > self._table["expected"], counts, -1.0)
        if self._period is None or start >= self._period.end:
            self._period = self._begin_period(start)
        end, clock_change = self._period
        frames = min(frames, -((start - end) // options.frame))
        step = Step(
            start, options.frame, float(covered), self._level_decay, options.recovery_time, clock_change
        )
        calm = _advance(self._table, self._runs, counts, step, frames)
        if calm == frames:
            return Stretch(start + (frames - 1) * options.frame, frames, [])
        last = start + calm * options.frame
        return Stretch(last, calm + 1, self._excursions(counts, last))

    def _begin_period(self, start: int) -> Period:
        period, frame = period_at(start), self._options.frame
        if not can_follow_clocks(frame):
            return Period(period.end, 0)
        if not period.clock_change:
            follow_clocks(self._table, frame)
        return period

    def _excursions(self, counts: np.ndarray, start: int) -> list[Excursion]:
        rows, directions = (self._runs["z"] >= EXCURSION_Z).nonzero()
        names, excursions = list(self._rows), []
        for row, direction in zip(rows.tolist(), directions.tolist(), strict=True):
            count, expected = counts.item(row), self._table["expected"].item(row)
            if count < 0 or (row != _WHOLE_INPUT and len(names) == 1):
                continue
            if direction == DOWN and self._was_brief(row):
                continue
            since, total_observed, total_expected, z, is_sudden, threshold = self._reported.item(
                row, direction
            )
            if direction == DOWN and _is_far_below_run(count, expected, total_observed, total_expected):
                is_sudden = True
            excursion = Excursion(
                is_whole_input=row == _WHOLE_INPUT,
                stream=names[row - 1] if row != _WHOLE_INPUT or len(names) == 1 else None,
                is_drop=direction == DOWN,
                z=z,
                threshold=threshold,
                since=start if is_sudden else since,
                observed=count if is_sudden else total_observed,
                expected=expected if is_sudden else total_expected,
                in_frame=count,
                excess=count - expected,
            )
            excursions.append(excursion)
        return excursions

    def _was_brief(self, row: int) -> bool:
        """Whether a stream ended within its warm-up, as that of a one-off job does. Nobody misses it."""
        lasted = self._table["last"].item(row) - self._table["first"].item(row) + self._options.frame
        return bool(lasted < WARM_UP_FRAMES * self._options.frame)

    def _add_late(self, time: float, stream: str | None) -> None:
        for row in {_WHOLE_INPUT, self._rows.get(stream, _WHOLE_INPUT)}:
            run = self._runs[row, DOWN]
            if run["frames"] and time >= run["since"]:
                run["observed"] += 1
                run["total_observed"] += 1

    def _renew_streams(self, present: list[str | None], start: int) -> None:
        """Forget the streams that have long been away, and begin a series for each new one."""
        is_kept = start - self._table["last"] < self._options.history
        if not is_kept.all():
            self._keep(is_kept)
        new = [name for name in present if name not in self._rows][
            : 2 * self._options.max_streams - self.streams
        ]
        if new:
            table = np.zeros(len(new) if len(self._table) else len(new) + 1, SERIES)
            table["first"] = table["last"] = start
            runs = np.zeros((len(table), 2), RUN)
            self._set_series(np.concatenate((self._table, table)), np.concatenate((self._runs, runs)))
            self._rows.update({name: row for row, name in enumerate(new, len(self._rows) + 1)})

    def _keep(self, is_kept: np.ndarray) -> None:
        names = [name for name, row in self._rows.items() if is_kept[row]]
        self._rows = {name: row for row, name in enumerate(names, 1)}
        self._set_series(self._table[is_kept], self._runs[is_kept])

    def _set_series(self, table: np.ndarray, runs: np.ndarray) -> None:
        self._table, self._runs = table, runs
        self._reported = runs[_REPORTED]  # A view, which is slow to make.


def _is_far_below_run(count: float, expected: float, run_observed: float, run_expected: float) -> bool:
    """Whether a frame is a drop by itself, and so much deeper than its run that the run would hide it."""
    z = 2 * (math.sqrt(expected + 3 / 8) - math.sqrt(count + 3 / 8))
    return z >= MIN_Z and 4 * (count + 1) * run_expected < expected * run_observed
