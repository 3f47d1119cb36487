"""A whole collection of documents, in any order, run through a detector."""

from collections.abc import Iterable, Iterator
from typing import Any

from spanwatch.errors import BadRecord
from spanwatch.events.alerts import Alert
from spanwatch.events.detector import Detector
from spanwatch.events.documents import Documents, as_documents
from spanwatch.events.frames import in_frames, short_id
from spanwatch.events.options import Options
from spanwatch.events.retrospective import Sighting, Story, look_back
from spanwatch.records import Document
from spanwatch.times import format_time


def detect_events(documents: Documents, frame: Any = "5m", **settings: Any) -> list[Alert]:
    """The alerts that a detector would raise, each from the past alone. Settings are those of `Options`."""
    options = Options(frame, **settings)
    return [
        alert for alerts in Scan(in_frames(as_documents(documents), options), options) for alert in alerts
    ]


def find_stories(documents: Documents, frame: Any = "5m", **settings: Any) -> list[Story]:
    """One entry for each story, with hindsight, in order of onset. Settings are those of `Options`."""
    return Archive(documents, Options(frame, **settings)).stories()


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
        for start, documents in frames:
            alerts = self._close(detector, start, documents)
            self.closed_frames += 1
            self.documents += len(documents)
            self.warm_up_frames = self.closed_frames - detector.tested_frames
            self.untested_documents = detector.untested_documents
            if alerts:
                self.alerts += len(alerts)
                self.new_stories += sum([alert.status == "new" for alert in alerts])
                yield alerts

    def _close(self, detector: Detector, start: int, documents: list[Document]) -> list[Alert]:
        return _close_whole(detector, start, documents)


class Archive(Scan):
    """A scan that keeps its documents and alerts, to look back on."""

    def __init__(self, documents: Documents, options: Options) -> None:
        self.frames = list(in_frames(as_documents(documents), options))
        self._sightings: list[Sighting] = []
        super().__init__(self.frames, options)

    def stories(self, curves: bool = False) -> list[Story]:
        """One entry for each story, in order of onset; with `curves`, its phrases' counts over time too."""
        for _ in self:
            pass
        return look_back(self.frames, self._sightings, self._backward(), self.options, curves)

    def _close(self, detector: Detector, start: int, documents: list[Document]) -> list[Alert]:
        sightings = _sight(detector, self.closed_frames, start, documents)
        self._sightings += sightings
        return [sighting.alert for sighting in sightings]

    def _backward(self) -> list[Sighting]:
        """The events among the first frames, which have no past, as seen from the frames after them."""
        detector, sightings = Detector(self.options), []
        count = min(len(self.frames), round(self.options.long_frames))
        for number in reversed(range(count)):
            start, documents = self.frames[number]
            start = self.frames[0][0] + self.frames[count - 1][0] - start
            mirrored = [Document(d.text, start, d.id, d.stream) for d in documents]
            sightings += _sight(detector, number, start, mirrored)
        return [sighting for sighting in sightings if sighting.alert.kind == "event"]


def _close_whole(detector: Detector, start: int, documents: list[Document]) -> list[Alert]:
    """A document past a limit is an error."""
    closed = detector.close_frame(start, documents)
    for document, error in closed.refused[:1]:
        name = "a document" if short_id(document) is None else f"document {document.id!r}"
        raise BadRecord(error.reason, f"{name} at {format_time(document.time)}: {error}")
    return closed.alerts


def _sight(detector: Detector, number: int, start: int, documents: list[Document]) -> list[Sighting]:
    alerts = _close_whole(detector, start, documents)
    return [
        Sighting(number, alert, [words.copy() for words in account.words])
        for alert, account in zip(alerts, detector.accounts, strict=True)
    ]
