"""The past of each field, and which of the last frame's values and numbers stand out from it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spanwatch.events.baselines.numbers import NumberHistogram, Shift
from spanwatch.events.baselines.values import ValueCounts, ValueSurge
from spanwatch.events.baselines.volumes import Clock
from spanwatch.events.frames.fields import Field, FieldValues
from spanwatch.events.frames.frame import Frame
from spanwatch.events.options import Options

MAX_FIELDS = 10_000  # Past that, the one that has been away longest is forgotten.
_VALUE_BYTES, _FIELD_BYTES = 250, 4000
_SHARE_OF_MEMORY = 1 / 16
_MIN_TESTS = 100  # Stands for the values that might have come in a frame and did not.
_SURGES_REMEMBERED, _USUAL_SURGES = 20, 4
_MAX_STREAMS, _MIN_STREAM_VALUES = 20, 8  # Of one field in one frame, for numbers to be tested by stream.


_Key = Field | tuple[Field, str | None]


class FieldSurge(NamedTuple):
    values: FieldValues
    surge: ValueSurge


class FieldShift(NamedTuple):
    values: FieldValues
    shift: Shift


class _PastSurge(NamedTuple):
    """The short sum of a value that has surged."""

    largest: float
    latest: float
    frame: int  # That of the latest.


class _FieldPast:
    __slots__ = ("counts", "histogram", "surges")

    def __init__(self) -> None:
        self.counts, self.histogram = ValueCounts(), NumberHistogram()
        self.surges: dict[str, _PastSurge] = {}  # Of the values that have lately surged.

    def is_usual_size(self, surge: ValueSurge) -> bool:
        """Whether several other values have surged about as far, as the ids of sessions and jobs all do."""
        others = sorted((s.largest for value, s in self.surges.items() if value != surge.value), reverse=True)
        return len(others) >= _USUAL_SURGES and surge.short < 3 * others[_USUAL_SURGES - 1]

    def is_tail(self, surge: ValueSurge, now: int, decay: list[tuple[float, float]]) -> bool:
        """Whether a gradual rise is mostly what is left of an earlier surge, and smaller than that was."""
        if not surge.gradual or (earlier := self.surges.get(surge.value)) is None:
            return False
        _, left = decay[now - earlier.frame]
        return surge.short < earlier.latest * min(2 * left, 1.0)

    def note(self, surge: ValueSurge, now: int) -> None:
        earlier = self.surges.pop(surge.value, None)
        largest = max(earlier.largest, surge.short) if earlier else surge.short
        self.surges[surge.value] = _PastSurge(largest, surge.short, now)
        if len(self.surges) > _SURGES_REMEMBERED:
            del self.surges[next(iter(self.surges))]


class FieldIndex:
    def __init__(self, options: Options) -> None:
        self.surges: list[FieldSurge] = []  # Those of the last frame that are significant, corrected.
        self.shifts: list[FieldShift] = []  # Likewise.
        self.unusual: list[tuple[Field, str | None]] = []  # Values that are up, and None for shifted numbers.
        self.nbytes = 0
        self._options = options
        # By field, or by field and stream. The least recently seen comes first.
        self._fields: dict[_Key, _FieldPast] = {}
        self._values = 0
        self._decay: list[tuple[float, float]] = []  # `Clock.decay`, which is slow to read from Python.

    def add_frame(self, frame: Frame, fields: Sequence[FieldValues], clock: Clock) -> None:
        self.surges, self.shifts, self.unusual = [], [], []
        if not fields:
            return
        self._decay += clock.decay[len(self._decay) : clock.now + 1].tolist()
        correction = math.log(_MIN_TESTS + 2 * sum(len(values.texts) for values in fields))
        for values in fields:
            past = self._past_of(values.field)
            self._add_values(past, values, clock, correction)
            if None not in values.numbers:
                earlier = len(self.shifts)
                self._add_numbers(past, values, clock, correction)
                is_shifted = len(self.shifts) > earlier
                for stream, own in _by_stream(values, frame):
                    self._add_numbers(self._past_of((values.field, stream)), own, clock, correction)
                if is_shifted:  # The shift of all streams together says it already.
                    del self.shifts[earlier + 1 :]
        self._bound_memory(clock)

    def _past_of(self, key: _Key) -> _FieldPast:
        past = self._fields[key] = self._fields.pop(key) if key in self._fields else _FieldPast()
        return past

    def _add_values(self, past: _FieldPast, values: FieldValues, clock: Clock, correction: float) -> None:
        self._values -= len(past.counts.sums)
        surges = past.counts.add_frame(values.texts, clock, self._decay)
        self._values += len(past.counts.sums)
        if not surges:
            return
        significant: dict[str, ValueSurge] = {}
        for surge in surges:  # Of one value, the sudden test comes first.
            self.unusual.append((values.field, surge.value))
            is_significant = surge.log_p + correction <= math.log(self._options.false_alerts)
            if is_significant and not past.is_tail(surge, clock.now, self._decay):
                significant.setdefault(surge.value, surge._replace(log_p=surge.log_p + correction))
        self.surges += [FieldSurge(values, s) for s in significant.values() if not past.is_usual_size(s)]
        for surge in significant.values():
            past.note(surge, clock.now)

    def _add_numbers(self, past: _FieldPast, values: FieldValues, clock: Clock, correction: float) -> None:
        if shift := past.histogram.add_frame(values.numbers, clock, self._decay):  # type: ignore[arg-type]
            self.unusual.append((values.field, None))
            if shift.log_p + correction <= math.log(self._options.false_alerts):
                self.shifts.append(FieldShift(values, shift._replace(log_p=shift.log_p + correction)))

    def _bound_memory(self, clock: Clock) -> None:
        budget = _SHARE_OF_MEMORY * self._options.memory
        while len(self._fields) > min(MAX_FIELDS, budget / 2 / _FIELD_BYTES):
            self._values -= len(self._fields.pop(next(iter(self._fields))).counts.sums)
        if self._values * _VALUE_BYTES > budget / 2:
            keep = int(budget / 4 / _VALUE_BYTES / len(self._fields))
            for past in self._fields.values():
                past.counts.forget(keep, clock.now, self._decay)
            self._values = sum(len(past.counts.sums) for past in self._fields.values())
        self.nbytes = self._values * _VALUE_BYTES + len(self._fields) * _FIELD_BYTES


def _by_stream(values: FieldValues, frame: Frame) -> Iterator[tuple[str | None, FieldValues]]:
    """Those of the busiest streams that share a field. One slow service barely moves the median of all."""
    if len(frame.streams) < 2 or len(values.documents) <= _MIN_STREAM_VALUES:
        return
    places = defaultdict(list)
    for place, document in enumerate(values.documents):
        places[frame.received[document].stream].append(place)
    for stream, own in sorted(places.items(), key=lambda item: -len(item[1]))[:_MAX_STREAMS]:
        if _MIN_STREAM_VALUES <= len(own) < len(values.documents):
            texts, numbers = [values.texts[n] for n in own], [values.numbers[n] for n in own]
            yield stream, FieldValues(values.field, texts, numbers, [values.documents[n] for n in own])
