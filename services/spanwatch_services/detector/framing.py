"""Sorts documents into frames as they arrive, and says when a frame is complete.

It reads no clock and does no input or output. docs/reference/detector.md gives the rules in words.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from spanwatch.errors import BadRecord
from spanwatch.events import Options
from spanwatch.events.options import MAX_LATENESS
from spanwatch.parsing.times import format_time
from spanwatch.records import Document
from spanwatch_services.detector.clocks import MIN_DOCUMENTS_FOR_JUMP, Clocks
from spanwatch_services.kafka.dead_letters import DeadLetter

LIVE_SECONDS = 5 * 60  # A stream is live once a document has come this soon after its time.
LONG_SILENCE = 10  # Grace periods.
DOCUMENT_BYTES = 400  # What a waiting document costs, besides two copies of its bytes.
FRAME_BYTES = 1000
SMALLEST_BUDGET = 256 * 2**20


@dataclass(slots=True)
class OpenFrame:
    start: int
    touched_at: float  # When its last document arrived.
    documents: list[Document] = field(default_factory=list)  # In order of arrival.
    sources: list[Any] = field(default_factory=list)  # The message of each.
    saved: int = 0  # How many of them the frames topic holds.
    nbytes: int = FRAME_BYTES


class Framer:
    def __init__(
        self, options: Options, grace: int, max_skew: int, clocks: Clocks, closed_until: int | None
    ) -> None:
        self.clocks = clocks
        self.closed_until = closed_until  # The end of the last frame that was closed.
        self.is_live = False  # If not, it is a replay, and the clock says nothing of its silence.
        self.documents = self.nbytes = 0  # Of all open frames.
        self._options, self._grace, self._max_skew = options, grace, max_skew
        self._budget = max(options.memory, SMALLEST_BUDGET)
        self._frames: dict[int, OpenFrame] = {}
        self._starts: list[int] = []  # A heap.
        self._unsaved: dict[int, OpenFrame] = {}

    def add(
        self, documents: Sequence[Document], sources: Sequence[Any], partitions: Iterable[int], now: float
    ) -> list[DeadLetter]:
        """Take documents in their order of arrival, and return those that no frame can hold.

        A late document joins the next frame to close.
        """
        length, refused, at = self._options.frame, [], 0
        heard: dict[int, list[float]] = defaultdict(list)
        times = [document.time for document in documents]
        closed_until = -math.inf if self.closed_until is None else self.closed_until
        earliest, latest = closed_until - MAX_LATENESS, now + self._max_skew
        # Neighbors nearly always share a partition and a frame, so each check is made once for a run of them.
        keys = [(p, t // length, earliest <= t <= latest) for p, t in zip(partitions, times, strict=True)]
        for (partition, number, is_timely), alike in groupby(keys):
            run = slice(at, at := at + len(list(alike)))
            start, taken = int(number) * length, 0
            error = None if is_timely else self._untimely(times[run.start], latest)
            if is_timely:
                if start >= closed_until:
                    heard[partition] += times[run]
                    self.is_live |= abs(now - times[run.stop - 1]) <= LIVE_SECONDS
                start, is_late = int(max(start, closed_until)), start < closed_until
                taken = self._room(start)
                self._hold(start, documents[run][:taken], sources[run][:taken], now, is_late)
            if left := sources[run][taken:]:
                error = error or self._overfull(start)
                refused += [DeadLetter(source, error) for source in left]
        for partition, votes in heard.items():
            self.clocks.hear(partition, votes, now)
        return refused

    def reopen(self, start: int, documents: list[Document], sources: Sequence[Any], now: float) -> None:
        """Take back a frame that was open, and saved, before a restart."""
        self._hold(start, documents, sources, now)
        if frame := self._unsaved.pop(start, None):
            frame.saved = len(documents)

    def take_unsaved(self) -> list[OpenFrame]:
        """The frames, open or just closed, that have gained documents since the last call."""
        frames, self._unsaved = self._unsaved, {}
        return list(frames.values())

    def is_due(self, now: float, caught_up_at: Mapping[int, float]) -> bool:
        """Whether the oldest open frame is complete."""
        if not self._starts:
            return False
        frame, grace = self._frames[self._starts[0]], self._grace
        end = frame.start + self._options.frame
        if now < end + grace:  # So no number of fast clocks can close a live frame early.
            return False
        past = self.clocks.past(end)
        silence = self.clocks.silence(past, frame.touched_at, caught_up_at)
        if silence < grace:
            return False
        # Silence alone must not close a stray frame far ahead of a replay: the rest would all be late.
        return (
            bool(past)
            or frame.touched_at < end + grace
            or frame.start <= self.clocks.reached()
            or (silence >= LONG_SILENCE * grace and self.documents >= MIN_DOCUMENTS_FOR_JUMP)
        )

    def close_oldest(self) -> OpenFrame:
        frame = self._frames.pop(heapq.heappop(self._starts))
        self.closed_until = frame.start + self._options.frame
        self.documents -= len(frame.documents)
        self.nbytes -= frame.nbytes
        return frame

    def close_silence(self, now: float, caught_up_at: Mapping[int, float]) -> OpenFrame | None:
        """In a live stream, the last frame that the broker confirms to be empty, with all those before it."""
        silent_until = self.clocks.silent_until(caught_up_at)
        if not self.is_live or self.closed_until is None or silent_until is None:
            return None
        end = self._options.frame_start(min(now, silent_until) - self._grace)
        end = min(end, self._starts[0]) if self._starts else end
        if end <= self.closed_until:
            return None
        self.closed_until = end
        return OpenFrame(end - self._options.frame, now)

    def running_ahead(self) -> set[int]:
        """The partitions to leave unread until the others catch up. None while memory is ample."""
        if self.nbytes < self._budget // 16:
            return set()
        return self.clocks.past(self._starts[0] + self._options.frame)

    def _untimely(self, time: float, latest: float) -> BadRecord:
        if time > latest or self.closed_until is None:
            return BadRecord(
                "future_time",
                f"the document's time is more than {self._max_skew:,} s ahead of the detector's clock;"
                " check its producer's clock and time zone, or raise max_clock_skew",
            )
        return BadRecord(
            "late",
            f"the document's time is {format_time(time)}, over a day before {format_time(self.closed_until)},"
            " up to which frames are closed; replay old documents under another name",
        )

    def _room(self, start: int) -> int:
        """How many more documents a frame may take."""
        if self._is_crowded_out(start):
            return 0
        if (frame := self._frames.get(start)) is None:
            return self._options.max_frame_documents
        if frame.nbytes > self._budget // 4:
            return 0
        return max(0, self._options.max_frame_documents - len(frame.documents))

    def _is_crowded_out(self, start: int) -> bool:
        """The two oldest frames always have room, so that strays can't stop the stream."""
        return self.nbytes > self._budget // 2 and sum(older < start for older in self._starts[:3]) >= 2

    def _overfull(self, start: int) -> BadRecord:
        if self._is_crowded_out(start):
            return BadRecord(
                "too_far_ahead",
                f"documents that wait for earlier frames fill {self._budget // 2:,} bytes;"
                " send documents in order of time, or raise memory",
            )
        return BadRecord(
            "frame_too_large",
            f"the frame of {format_time(start)} is at its limit of {self._options.max_frame_documents:,}"
            f" documents or {self._budget // 4:,} bytes; raise max_frame_documents or memory",
        )

    def _hold(
        self,
        start: int,
        documents: Sequence[Document],
        sources: Sequence[Any],
        now: float,
        is_late: bool = False,
    ) -> None:
        if not documents:
            return
        if (frame := self._frames.get(start)) is None:
            frame = self._frames[start] = OpenFrame(start, now)
            heapq.heappush(self._starts, start)
            self.nbytes += frame.nbytes
        nbytes = 2 * sum(map(len, sources)) + DOCUMENT_BYTES * len(documents)
        frame.documents += documents
        frame.sources += sources
        if not is_late:  # A trickle of late documents must not keep a frame open.
            frame.touched_at = now
        frame.nbytes += nbytes
        self.nbytes += nbytes
        self.documents += len(documents)
        self._unsaved[start] = frame
