"""All that is known since one frame. It follows from those frames alone, so it is never stored."""

from collections.abc import Sequence

import numpy as np

from spanwatch.events.baselines.document_store import DocumentStore
from spanwatch.events.baselines.field_index import FieldIndex
from spanwatch.events.baselines.index import IndexKind, PhraseIndex
from spanwatch.events.baselines.streams import Streams
from spanwatch.events.baselines.volumes import ALL_STREAMS, Volumes
from spanwatch.events.frames.fields import FieldValues
from spanwatch.events.frames.frame import Frame, Terms
from spanwatch.events.options import Options
from spanwatch.events.statistics.correction import MAX_SURPRISE, STRATA
from spanwatch.native.growable import nbytes_of
from spanwatch.suffix_tree.tree import NO_TAGS
from spanwatch.text.words import Occurrences, occurrences

_MAX_INITIAL_BYTES = 4 << 20  # Enough for a quarter of a million words.


class History:
    """An index of each `IndexKind`, one of fields, and the documents. Pooling begins with a second stream."""

    frame: Frame  # The last one.
    stream: np.ndarray  # For each of that frame's documents, the number of its stream in `streams`.
    tests: np.ndarray  # That frame's phrases in all indexes, as `multiple_test_corrections` takes them.

    def __init__(self, start: int, options: Options) -> None:
        self.start = start
        self.options = options
        self.streams = Streams()
        self.volumes = Volumes(options)
        self.store = DocumentStore(options.directory)
        self.fields = FieldIndex(options)
        initial_bytes = min(options.memory // 512, _MAX_INITIAL_BYTES)
        self.by_stream = PhraseIndex(IndexKind.BY_STREAM, options.directory, initial_bytes)
        self.whole_texts = PhraseIndex(IndexKind.WHOLE_TEXTS, options.directory, initial_bytes // 8)
        self.pooled: PhraseIndex | None = None
        self.indexes = [self.by_stream, self.whole_texts]
        self.frames = self.nbytes = 0
        self._storage = [
            *self.by_stream.storage,
            *self.whole_texts.storage,
            *self.store.storage,
            self.volumes.exposure,
        ]

    @property
    def all_streams(self) -> PhraseIndex:
        """The index that has the phrases of all streams together."""
        return self.pooled or self.by_stream

    @property
    def warming_streams(self) -> list[str | None]:
        """The streams whose next documents can raise no alert."""
        return [name for number, name in enumerate(self.streams.names) if self.volumes.is_warming_up(number)]

    @property
    def window(self) -> range:
        """The frames before the last over which a gradual rise is counted."""
        return range(max(self.frames - self.options.gradual_frames, 0), self.frames - 1)

    def nbytes_with(self, frame: Frame) -> int:
        """About the most that `nbytes` can be once this frame is added."""
        if len({*self.streams.names, *frame.streams}) == 1:
            return self.nbytes + frame.cost(1)
        return self.nbytes + frame.cost(2) + (0 if self.pooled else nbytes_of(self.by_stream.storage))

    def words_at(self, position: int, length: int) -> np.ndarray:
        return self.all_streams.tree.text.data[position : position + length]

    def find(self, phrase: np.ndarray, frames: range, stream: int = ALL_STREAMS) -> Occurrences:
        """The stored documents of these frames that hold the words, by a scan."""
        first, last = self.store.first_of_frame(frames.start), self.store.first_of_frame(frames.stop)
        text, starts = self.all_streams.tree.text.data, self.store.starts.data[first : last + 1]
        if stream != ALL_STREAMS:
            text, phrase = self.by_stream.tree.text.data, phrase ^ self.streams.tags[stream]
        found = occurrences(text, starts, phrase)
        return Occurrences(found.texts + first, found.positions)

    def add(self, frame: Frame, fields: Sequence[FieldValues] = ()) -> None:
        """Take in a frame that has at least one document, and the values of its fields."""
        numbers, copies = self.streams.add(frame.streams), frame.whole_texts
        self.frame, self.stream, tags, copy_tags = frame, frame.stream, NO_TAGS, NO_TAGS
        if (streams := len(self.streams.names)) > 1:
            self.stream = numbers[frame.stream]
            copies = Terms(copies.word, copies.first, numbers[copies.stream])
            tags, copy_tags = self.streams.tags[self.stream], self.streams.tags[copies.stream]
            self.pooled = self.pooled or self._start_pooling()
        volumes, phrases = self.volumes, Terms(frame.words.word, frame.words.first, self.stream)
        volumes.add_frame(self.stream, frame.copies, streams)
        self.tests, clock = np.zeros((STRATA + 1, MAX_SURPRISE + 1)), volumes.clock
        if self.pooled:
            self.pooled.add_frame(phrases, NO_TAGS, volumes.ratios[-1:], clock, self.tests)
        self.by_stream.add_frame(phrases, tags, volumes.ratios[:-1], clock, self.tests)
        self.whole_texts.add_frame(copies, copy_tags, volumes.copy_ratios[:-1], clock, self.tests)
        self.store.add(frame, self.stream)
        self.fields.add_frame(frame, fields, clock)
        self.frames += 1
        self.nbytes = nbytes_of(self._storage) + self.fields.nbytes

    def _start_pooling(self) -> PhraseIndex:
        pooled = self.by_stream.pooled_copy()
        self.indexes.insert(0, pooled)
        self._storage += pooled.storage
        return pooled
