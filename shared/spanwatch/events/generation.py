"""All that is known since one frame. It follows from those frames alone, so it is never stored."""

import copy
import math

import msgspec
import numpy as np

from spanwatch.events.arrays import Column
from spanwatch.events.averages import Clock
from spanwatch.events.frames import Frame, line_starts
from spanwatch.events.index import PhraseIndex
from spanwatch.events.options import Options
from spanwatch.jit import njit
from spanwatch.records import Document

WARM_UP_FRAMES = 2

# The columns of `Generation.volumes`. The first three match those of a phrase's sums.
_NOW, _SHORT, _LONG, _LONG_COPIES, _FRAMES, _VOLUMES = range(6)
_TAG = np.uint64(0xD6E8FEB86659FD92)  # Even, and words are odd, so a tagged word is never 0.
_decode = msgspec.json.Decoder(Document).decode


class Generation:
    """Three indexes share one clock.

    `phrases` has all streams together. `by_stream` keeps them apart by XORing each word with its stream's
    tag; the first tag is 0, so it is the same index until a second stream appears. In `texts` each copy
    of a document is one word, tagged in the same way.
    """

    frame: Frame  # The last one, and for each of its documents:
    stream: np.ndarray  # the stream's number here.
    stopped: list[tuple[PhraseIndex, np.ndarray, np.ndarray]]  # An index, its nodes, their log p.

    def __init__(self, born: int, options: Options) -> None:
        self.born = born
        self.options = options
        self.phrases = self.by_stream = PhraseIndex(options.directory)
        self.texts = PhraseIndex(options.directory, is_sparse=True)
        self.streams: dict[str | None, int] = {}
        self.tags = np.zeros(0, np.uint64)
        self.volumes = np.zeros((1, _VOLUMES))  # Of each stream, then of all together.
        self.frame_times = Column(np.int64)
        self.frame_documents = Column(np.int64)  # Frame f owns the documents from item f to item f + 1,
        self.document_starts = Column(np.int64, options.directory)  # and they own positions,
        self.copy_starts = Column(np.int64, options.directory)  # copies
        self._line_starts = Column(np.int64, options.directory)  # and stored bytes in the same way.
        self._lines = Column(np.uint8, options.directory)
        self.document_streams = Column(np.int32, options.directory)
        self.nbytes = 0
        self._exposure = Column(np.float64)
        self._decayed_frames = 0.0
        self._bounds = (self.frame_documents, self.document_starts, self.copy_starts, self._line_starts)
        for bounds in self._bounds:
            bounds.append(0)

    @property
    def frames(self) -> int:
        return self.frame_times.size

    @property
    def trees(self) -> int:
        """How many trees of phrases it has."""
        return 1 if self.by_stream is self.phrases else 2

    @property
    def indexes(self) -> list[PhraseIndex]:
        return [self.phrases, self.by_stream, self.texts][2 - self.trees :]

    def nbytes_with(self, frame: Frame) -> int:
        """About the most that `nbytes` can be once this frame is added."""
        if len({*self.streams, *frame.streams}) == 1:
            return self.nbytes + frame.cost(1)
        return self.nbytes + frame.cost(2) + (self.phrases.nbytes if self.by_stream is self.phrases else 0)

    @property
    def warming_streams(self) -> list[str | None]:
        """The streams whose next documents can raise no alert."""
        return [name for name, row in self.streams.items() if self.volumes[row, _FRAMES] < WARM_UP_FRAMES]

    def document(self, number: int) -> Document:
        start, end = self._line_starts.data[number : number + 2]
        return _decode(self._lines.data[start:end].data)

    def add(self, frame: Frame) -> None:
        """Take in a frame that has at least one document."""
        self.frame, self.stream = frame, self._number_streams(frame.streams)[frame.stream]
        clock, ratios, copy_ratios = self._advance_clock()
        words, tags = frame.words, self.tags[self.stream]
        self.phrases.add_frame(words.word, words.first, self.stream, ratios[-1:], clock)
        if self.by_stream is not self.phrases:
            tagged = _tagged(words.word, words.first, tags)
            self.by_stream.add_frame(tagged, words.first, self.stream, ratios[:-1], clock)
        copies = np.zeros(2 * frame.copies.sum(), np.uint64)
        copies[::2] = ((words.digest | np.uint64(1)) ^ tags).repeat(frame.copies)
        first, stream = np.arange(0, len(copies) + 1, 2), self.stream.repeat(frame.copies)
        self.texts.add_frame(copies, first, stream, copy_ratios[:-1], clock)
        self.stopped = [
            (index, *index.stopped(self._exposure.used)) for index in (self.by_stream, self.texts)
        ]

        self.frame_times.append(frame.start)
        ends = (np.array([len(tags)]), words.first[1:], frame.copies.cumsum(), line_starts(frame.stored)[1:])
        for bounds, new in zip(self._bounds, ends, strict=True):
            bounds.extend(new + bounds.data[bounds.size - 1])
        self._lines.extend(np.frombuffer(frame.stored, np.uint8))
        self.document_streams.extend(self.stream)
        columns = (*self._bounds, self._lines, self.document_streams, self.frame_times, self._exposure)
        self.nbytes = sum([index.nbytes for index in self.indexes] + [column.nbytes for column in columns])

    def _number_streams(self, names: list[str | None]) -> np.ndarray:
        numbers = np.array([self.streams.setdefault(name, len(self.streams)) for name in names])
        if len(self.streams) > len(self.tags):
            new = np.zeros((len(self.streams) - len(self.tags), _VOLUMES))
            self.volumes = np.concatenate((self.volumes[:-1], new, self.volumes[-1:]))
            self.tags = np.arange(len(self.streams), dtype=np.uint64) * _TAG
            if len(self.streams) > 1 and self.by_stream is self.phrases:
                self.by_stream = copy.deepcopy(self.phrases)
        return numbers

    def _advance_clock(self) -> tuple[Clock, np.ndarray, np.ndarray]:
        long_rate, short_rate = (
            math.log(2) / self.options.long_frames,
            math.log(2) / self.options.short_frames,
        )
        ratios, copy_ratios = _add_volumes(
            self.volumes, self.stream, self.frame.copies, math.exp(-long_rate), math.exp(-short_rate)
        )
        self._decayed_frames = self._decayed_frames * math.exp(-long_rate) + 1
        busyness = min(1.0, len(self.stream) * self._decayed_frames / float(self.volumes[-1, _LONG]))
        self._exposure.append(self._exposure.data[max(self.frames - 1, 0)] + busyness)
        return Clock(self.frames, long_rate, short_rate, self._decayed_frames, busyness), ratios, copy_ratios


@njit(cache=True, nogil=True)
def _tagged(word: np.ndarray, first: np.ndarray, tags: np.ndarray) -> np.ndarray:
    tagged = word.copy()
    for document, tag in enumerate(tags):
        for position in range(first[document], first[document + 1] - 1):
            tagged[position] ^= tag
    return tagged


@njit(cache=True, nogil=True)
def _add_volumes(
    volumes: np.ndarray, stream: np.ndarray, copies: np.ndarray, fade: float, short_fade: float
) -> tuple:
    """Add a frame to `volumes`. Returns the ratios for phrases and for whole texts, each [rows, 3].

    The columns are this frame over the rest, the short sum over the rest, and this frame over the short sum.
    They are 0 during warm-up.
    A whole text must stand out both among distinct texts and among all copies, so it gets the larger ratio.
    """
    distinct, copied = np.zeros(len(volumes)), np.zeros(len(volumes))
    for document in range(len(stream)):
        for row in (stream[document], len(volumes) - 1):
            distinct[row] += 1
            copied[row] += copies[document]
    ratios, copy_ratios = np.zeros((len(volumes), 3)), np.zeros((len(volumes), 3))
    for row, volume in enumerate(volumes):
        past, past_copies = volume[_LONG] * fade, volume[_LONG_COPIES] * fade
        volume[_NOW], volume[_SHORT] = distinct[row], volume[_SHORT] * short_fade + distinct[row]
        volume[_LONG], volume[_LONG_COPIES] = past + distinct[row], past_copies + copied[row]
        if past < 0.5:  # So long away that it has no baseline left.
            volume[_FRAMES] = 0
        if volume[_FRAMES] >= WARM_UP_FRAMES:
            ratios[row, 0] = distinct[row] / past
            copy_ratios[row, 0] = max(ratios[row, 0], copied[row] / past_copies)
            if volume[_LONG] >= 2 * volume[_SHORT]:
                ratios[row, 1] = volume[_SHORT] / (volume[_LONG] - volume[_SHORT])
                ratios[row, 2] = distinct[row] / max(volume[_SHORT], 1)
        volume[_FRAMES] += distinct[row] > 0
    return ratios, copy_ratios
