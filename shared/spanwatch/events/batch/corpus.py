"""The documents of an archive, for counting what a story is about in the frames around it."""

from typing import Any

import numpy as np

from spanwatch.events.alerts import Alert
from spanwatch.events.frames.frame import ordered
from spanwatch.events.frames.wording import phrase_texts
from spanwatch.events.reporting.findings import Subject
from spanwatch.records import Document
from spanwatch.text.words import occurrences, split


class ArchiveCorpus:
    """All the documents, for counting a phrase in a run of frames."""

    def __init__(self, frames: list[tuple[int, list[Document]]]) -> None:
        self.documents = [document for _, documents in frames for document in ordered(documents)]
        self.starts = np.array([start for start, _ in frames])
        self.first = np.cumsum([0, *(len(documents) for _, documents in frames)])
        self.frame = np.repeat(np.arange(len(frames)), np.diff(self.first))
        self.words = split(phrase_texts(self.documents))
        self.streams: dict[str | None, int] = {}
        self.stream = np.array([self.streams.setdefault(d.stream, len(self.streams)) for d in self.documents])

    def ids_of(self, documents: np.ndarray) -> list[Any]:
        return [self.documents[number].id for number in documents.tolist()]

    def matching(self, subject: Subject, first: int, last: int) -> np.ndarray:
        """The documents that an alert is about, in the frames from one start to another."""
        low, high = self.first[self.starts.searchsorted([first, last + 1])].tolist()
        return low + np.flatnonzero(np.fromiter(map(subject.matches, self.documents[low:high]), bool))


class Surroundings:
    """The frames around a story, and in them the documents of its streams."""

    def __init__(self, corpus: ArchiveCorpus, low: int, high: int, alert: Alert) -> None:
        self._corpus, self.low, self.frames = corpus, low, high - low
        self._first, self._last = corpus.first[low], corpus.first[high]
        self._included = np.ones(self._last - self._first, bool)
        if alert.scope == "local" and alert.streams:
            wanted = [corpus.streams[name] for name in alert.streams]
            self._included = np.isin(corpus.stream[self._first : self._last], wanted)
        self.starts = corpus.starts[low:high]
        self._volumes = self.by_frame(self._first + np.flatnonzero(self._included))
        if alert.kind == "change":  # What is steady comes by the clock, however busy the stream is.
            self._volumes = np.ones(self.frames)

    def holders(self, phrase: np.ndarray) -> np.ndarray:
        words = self._corpus.words
        found = occurrences(words.word, words.first[self._first : self._last + 1], phrase)[0]
        return self._first + found[self._included[found]]

    def by_frame(self, documents: np.ndarray) -> np.ndarray:
        return np.bincount(self._corpus.frame[documents] - self.low, minlength=self.frames)

    def baseline(self, counts: np.ndarray, inside: slice) -> np.ndarray:
        volume = self._volumes.sum() - self._volumes[inside].sum()
        return self._volumes * (counts.sum() - counts[inside].sum() + 0.5) / (volume + 1)
