"""A whole collection of documents, in any order, run through a detector."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from spanwatch.errors import BadRecord
from spanwatch.events.alerts import Alert
from spanwatch.events.batch.retrospective import look_back
from spanwatch.events.batch.story import Detection, Story
from spanwatch.events.detector import ClosedFrame, Detector
from spanwatch.events.frames.documents import Documents, as_documents
from spanwatch.events.frames.frame import in_frames, short_id
from spanwatch.events.options import Options
from spanwatch.parsing.times import format_time
from spanwatch.records import Document
from spanwatch.signatures import takes_options


@takes_options(Options)
def detect_events(
    documents: Documents, frame: str | float | timedelta = "5m", *, watch: Sequence[str] = (), **settings: Any
) -> list[Alert]:
    """The alerts that a detector would raise, each from the past alone.

    `watch` names further fields whose values are tested. The other settings are those of `Options`.
    """
    options = Options(frame, **settings)
    return [
        alert
        for alerts in Scan(in_frames(as_documents(documents, watch=watch), options), options)
        for alert in alerts
    ]


@takes_options(Options)
def find_stories(
    documents: Documents, frame: str | float | timedelta = "5m", *, watch: Sequence[str] = (), **settings: Any
) -> list[Story]:
    """One entry for each story, with hindsight, in order of onset. It takes what `detect_events` does."""
    return Archive(as_documents(documents, watch=watch), Options(frame, **settings)).stories()


class Scan:
    """Gives the alerts of each frame that has any, and keeps only these totals of the frames so far."""

    def __init__(self, frames: Iterable[tuple[int, list[Document]]], options: Options) -> None:
        self.options = options
        self.closed_frames = self.documents = self.alerts = self.new_stories = 0
        self.warm_up_frames = 0  # Those that could raise no alert.
        self.untested_documents = 0  # In the other frames, but from a stream that was still warming up.
        self._run = self._detect(frames)

    def __iter__(self) -> Iterator[list[Alert]]:
        """It goes on from where it stopped."""
        return self._run

    def _detect(self, frames: Iterable[tuple[int, list[Document]]]) -> Iterator[list[Alert]]:
        detector = Detector(self.options)
        for closed in _close_whole(detector, frames):
            self._note(closed)
            self.closed_frames += 1
            self.documents += len(closed.documents)
            self.warm_up_frames = self.closed_frames - detector.tested_frames
            self.untested_documents = detector.untested_documents
            if alerts := closed.alerts:
                self.alerts += len(alerts)
                self.new_stories += sum([alert.status == "new" for alert in alerts])
                yield alerts

    def _note(self, closed: ClosedFrame) -> None:
        """Sees each frame as it closes."""


class Archive(Scan):
    """A scan that keeps its documents and alerts, to look back on."""

    def __init__(self, documents: Documents, options: Options) -> None:
        self.frames = list(in_frames(as_documents(documents), options))
        self._detections: list[Detection] = []
        super().__init__(self.frames, options)

    def stories(self, curves: bool = False) -> list[Story]:
        """One entry for each story, in order of onset; with `curves`, its phrases' counts over time too."""
        for _ in self:
            pass
        return look_back(self.frames, self._detections, self._backward(), self.options, curves)

    def _note(self, closed: ClosedFrame) -> None:
        self._detections += _detections_of(self.closed_frames, closed)

    def _backward(self) -> list[Detection]:
        """The events among the first frames, which have no past, as seen from the frames after them."""
        detector, detections, mirrored = Detector(self.options), [], []
        frames = self.frames[: round(self.options.long_frames)]
        for start, documents in reversed(frames):
            start = frames[0][0] + frames[-1][0] - start
            mirrored.append((start, [replace(d, time=start) for d in documents]))
        for back, closed in enumerate(_close_whole(detector, mirrored), 1):
            detections += _detections_of(len(frames) - back, closed)
        events = {d.alert.story for d in detections if d.alert.kind == "event" and d.alert.status == "new"}
        return [detection for detection in detections if detection.alert.story in events]


def _close_whole(detector: Detector, frames: Iterable[tuple[int, list[Document]]]) -> Iterator[ClosedFrame]:
    """A document past a limit is an error."""
    for closed in detector.close_frames(frames):
        for document, error in closed.refused[:1]:
            name = "a document" if short_id(document) is None else f"document {document.id!r}"
            raise BadRecord(error.reason, f"{name} at {format_time(document.time)}: {error}")
        yield closed


def _detections_of(frame: int, closed: ClosedFrame) -> list[Detection]:
    return [
        Detection(frame, alert, subject)
        for alert, subject in zip(closed.alerts, closed.subjects, strict=True)
    ]
