"""All that is known since one frame. It follows from those frames alone, so it is never stored."""

import copy
import math

import numpy as np

from spanwatch.events.baselines.averages import FADE, Clock
from spanwatch.events.baselines.document_store import Ledger
from spanwatch.events.baselines.index import PhraseIndex
from spanwatch.events.frames.frame import Frame
from spanwatch.events.options import Options
from spanwatch.native.growable import Column, nbytes_of
from spanwatch.native.jit import kernel, typed_once

WARM_UP_FRAMES = 2
_MAX_HEAD_START = 4 << 20  # Bytes: enough for a quarter of a million words.

# The columns of `Generation.volumes`. The first three match those of a phrase's sums.
_NOW, _SHORT, _LONG, _LONG_COPIES, _FRAMES, _VOLUMES = range(6)
_TAG = np.uint64(0xD6E8FEB86659FD92)  # Even, and words are odd, so a tagged word is never 0.


class Generation:
    """Three indexes share one clock.

    `phrases` has all streams together. `by_stream` keeps them apart by XORing each word with its stream's
    tag; the first tag is 0, so it is the same index until a second stream appears. In `texts` each copy
    of a document is one word, tagged in the same way.
    """

    frame: Frame  # The last one, and for each of its documents:
    stream: np.ndarray  # the stream's number here.
    is_tested: bool  # Whether any stream was past warm-up,
    untested_documents: int  # and the documents of those that were not, copies included.

    def __init__(self, born: int, options: Options) -> None:
        self.born = born
        self.options = options
        head_start = min(options.memory // 512, _MAX_HEAD_START)
        self.phrases = self.by_stream = PhraseIndex(options.directory, head_start)
        self.texts = PhraseIndex(options.directory, head_start // 8, is_sparse=True)
        self.streams: dict[str | None, int] = {}
        self.names: list[str | None] = []  # Of the streams, by number.
        self.tags = np.zeros(0, np.uint64)
        self.volumes = np.zeros((1, _VOLUMES))  # Of each stream, then of all together.
        self._ratios, self._copy_ratios = np.zeros((2, 1, 3))  # By the same rows; see `_add_volumes`.
        self.indexes = [self.phrases, self.texts]
        self.ledger = Ledger(options.directory)
        self.frames = self.nbytes = 0
        self._exposure, self._fades = Column(np.float64), Column(FADE)
        self._columns = [*self.phrases.columns, *self.texts.columns, *self.ledger.columns, self._exposure]
        self._decayed_frames = 0.0
        self._rates = math.log(2) / options.long_frames, math.log(2) / options.short_frames

    @property
    def trees(self) -> int:
        """How many trees of phrases it has."""
        return 1 if self.by_stream is self.phrases else 2

    def nbytes_with(self, frame: Frame) -> int:
        """About the most that `nbytes` can be once this frame is added."""
        if len({*self.streams, *frame.streams}) == 1:
            return self.nbytes + frame.cost(1)
        return self.nbytes + frame.cost(2) + (nbytes_of(self.phrases.columns) if self.trees == 1 else 0)

    @property
    def warming_streams(self) -> list[str | None]:
        """The streams whose next documents can raise no alert."""
        return [name for name, row in self.streams.items() if self.volumes[row, _FRAMES] < WARM_UP_FRAMES]

    def add(self, frame: Frame) -> None:
        """Take in a frame that has at least one document."""
        self.frame, (self.stream, copy_stream) = frame, self._number_streams(frame)
        clock, words, ratios, copy_word = self._advance_clock(), frame.words, self._ratios, frame.copy_word
        self.phrases.add_frame(words.word, words.first, self.stream, ratios[-1:], clock)
        if self.by_stream is not self.phrases:
            tagged = _tagged(words.word, words.first, self.tags[self.stream])
            self.by_stream.add_frame(tagged, words.first, self.stream, ratios[:-1], clock)
            copy_word = _tagged(copy_word, frame.copy_first, self.tags[copy_stream])
        self.texts.add_frame(copy_word, frame.copy_first, copy_stream, self._copy_ratios[:-1], clock)
        self.ledger.add(frame, self.stream)
        self.frames += 1
        self.nbytes = nbytes_of(self._columns)

    def _number_streams(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """The number here of each document's stream, and of each copy's."""
        numbers = [self.streams.setdefault(name, len(self.streams)) for name in frame.streams]
        if len(self.streams) > len(self.tags):
            new = np.zeros((len(self.streams) - len(self.tags), _VOLUMES))
            self.volumes = np.concatenate((self.volumes[:-1], new, self.volumes[-1:]))
            self._ratios, self._copy_ratios = np.zeros((2, len(self.volumes), 3))
            self.names = list(self.streams)
            self.tags = np.arange(len(self.streams), dtype=np.uint64) * _TAG
            if len(self.streams) > 1 and self.by_stream is self.phrases:
                self.by_stream = copy.deepcopy(self.phrases)
                self.phrases.is_watching = False
                self.indexes.insert(1, self.by_stream)
                self._columns += self.by_stream.columns
        if numbers == [0]:
            return frame.stream, frame.copy_stream
        return np.array(numbers)[frame.stream], np.array(numbers)[frame.copy_stream]

    def _advance_clock(self) -> Clock:
        now, frame = self.frames, (self.stream, self.frame.copies)
        fades, exposure = self._fades.resize(now + 2), self._exposure.resize(now + 1)[: now + 1]
        self.is_tested, self.untested_documents, self._decayed_frames, busyness = _advance(
            self.volumes,
            self._ratios,
            self._copy_ratios,
            *frame,
            fades,
            exposure,
            self._decayed_frames,
            *self._rates,
        )
        return Clock(now, self._rates[0], fades, exposure, self._decayed_frames, busyness)


@kernel(allocates=True)
def _tagged(word: np.ndarray, first: np.ndarray, tags: np.ndarray) -> np.ndarray:
    tagged = word.copy()
    for document, tag in enumerate(tags):
        for position in range(first[document], first[document + 1] - 1):
            tagged[position] ^= tag
    return tagged


@typed_once
@kernel(allocates=True)
def _advance(
    volumes: np.ndarray,
    ratios: np.ndarray,
    copy_ratios: np.ndarray,
    stream: np.ndarray,
    copies: np.ndarray,
    fades: np.ndarray,
    exposure: np.ndarray,
    frames: float,
    long_rate: float,
    short_rate: float,
) -> tuple:
    """Add a frame to the arrays of `Clock`. Returns what `_add_volumes` does, `frames` and `busyness`."""
    now = len(exposure) - 1
    for age in (now, now + 1):
        fades[age].long, fades[age].short = math.exp(-long_rate * age), math.exp(-short_rate * age)
    is_tested, untested = _add_volumes(
        volumes, ratios, copy_ratios, stream, copies, fades[1].long, fades[1].short
    )
    frames = frames * fades[1].long + 1
    busyness = min(1.0, len(stream) * frames / volumes[-1, _LONG])
    exposure[now] = exposure[max(now - 1, 0)] + busyness
    return is_tested, untested, frames, busyness


@kernel(allocates=True, inline=True)
def _add_volumes(
    volumes: np.ndarray,
    ratios: np.ndarray,
    copy_ratios: np.ndarray,
    stream: np.ndarray,
    copies: np.ndarray,
    fade: float,
    short_fade: float,
) -> tuple:
    """Add a frame to `volumes`, and set the ratios for phrases and for whole texts, each [rows, 3].
    Returns `is_tested` and `untested_documents`.

    The columns are this frame over the rest, the short sum over the rest, and this frame over the short sum.
    They are 0 during warm-up.
    A whole text must stand out both among distinct texts and among all copies, so it gets the larger ratio.
    """
    distinct, copied = np.zeros(len(volumes)), np.zeros(len(volumes))
    for document in range(len(stream)):
        for row in (stream[document], len(volumes) - 1):
            distinct[row] += 1
            copied[row] += copies[document]
    is_tested, untested = False, 0
    for row, volume in enumerate(volumes):
        past, past_copies = volume[_LONG] * fade, volume[_LONG_COPIES] * fade
        volume[_NOW], volume[_SHORT] = distinct[row], volume[_SHORT] * short_fade + distinct[row]
        volume[_LONG], volume[_LONG_COPIES] = past + distinct[row], past_copies + copied[row]
        for column in range(3):
            ratios[row, column] = copy_ratios[row, column] = 0
        if past < 0.5:  # So long away that it has no baseline left.
            volume[_FRAMES] = 0
        if volume[_FRAMES] >= WARM_UP_FRAMES:
            ratios[row, 0] = distinct[row] / past
            copy_ratios[row, 0] = max(ratios[row, 0], copied[row] / past_copies)
            if volume[_LONG] >= 2 * volume[_SHORT]:
                ratios[row, 1] = volume[_SHORT] / (volume[_LONG] - volume[_SHORT])
                ratios[row, 2] = distinct[row] / max(volume[_SHORT], 1)
        volume[_FRAMES] += distinct[row] > 0
        if row < len(volumes) - 1:
            is_tested |= ratios[row, 0] > 0 or ratios[row, 1] > 0
            untested += int(copied[row]) * (ratios[row, 0] == 0)
    return is_tested, untested
