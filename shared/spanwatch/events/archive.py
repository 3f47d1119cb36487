"""A whole collection of documents, in any order, run through a detector."""

from collections.abc import Iterator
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
    return list(Archive(documents, Options(frame, **settings)).alerts())


def find_stories(documents: Documents, frame: Any = "5m", **settings: Any) -> list[Story]:
    """One entry for each story, with hindsight, in order of onset. Settings are those of `Options`."""
    return Archive(documents, Options(frame, **settings)).stories()


class Archive:
    def __init__(self, documents: Documents, options: Options) -> None:
        self.options = options
        self.frames = list(in_frames(as_documents(documents), options))
        self.warm_up_frames = 0  # Those that could raise no alert, so far.
        self.untested_documents = 0  # In the other frames, but from a stream that was still warming up.
        self.sightings: list[Sighting] = []  # The alerts so far.
        self._run = self._detect()

    def alerts(self) -> Iterator[Alert]:
        """Those not yet given, as they are found."""
        return self._run

    def stories(self, curves: bool = False) -> list[Story]:
        """One entry for each story, in order of onset; with `curves`, its phrases' counts over time too."""
        for _ in self._run:
            pass
        return look_back(self.frames, self.sightings, self._backward(), self.options, curves)

    def _detect(self) -> Iterator[Alert]:
        detector = Detector(self.options)
        for number, (start, documents) in enumerate(self.frames):
            sightings = _sight(detector, number, start, documents)
            self.warm_up_frames = number + 1 - detector.tested_frames
            self.untested_documents = detector.untested_documents
            self.sightings += sightings
            yield from (sighting.alert for sighting in sightings)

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


def _sight(detector: Detector, number: int, start: int, documents: list[Document]) -> list[Sighting]:
    closed = detector.close_frame(start, documents)
    for document, error in closed.refused[:1]:
        name = "a document" if short_id(document) is None else f"document {document.id!r}"
        raise BadRecord(error.reason, f"{name} at {format_time(document.time)}: {error}")
    return [
        Sighting(number, alert, [words.copy() for words in finding.words])
        for alert, finding in zip(closed.alerts, detector.findings, strict=True)
    ]
