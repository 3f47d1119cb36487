"""The distinct documents of a history, numbered as they came."""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.events.frames.frame import Frame
from spanwatch.native.growable import GrowableArray
from spanwatch.native.jit import kernel, typed_once
from spanwatch.records import Document

_decode = msgspec.json.Decoder(Document).decode


class _Arrays(NamedTuple):
    streams: np.ndarray
    starts: np.ndarray
    copy_starts: np.ndarray
    line_starts: np.ndarray


class DocumentStore:
    """In each array of starts, item i and item i + 1 bound what belongs to frame or document i."""

    def __init__(self, directory: Path | None) -> None:
        self.frame_times = GrowableArray(np.int64)
        self.frame_starts = GrowableArray(np.int64)  # In documents.
        self.streams = GrowableArray(np.int32, directory)
        self.starts = GrowableArray(np.int64, directory)  # In the positions of a tree of phrases.
        self.copy_starts = GrowableArray(np.int64, directory)  # In copies.
        self._line_starts = GrowableArray(np.int64, directory)  # In `_lines`.
        self._lines = GrowableArray(np.uint8, directory)
        starts = (self.frame_starts, self.starts, self.copy_starts, self._line_starts)
        for array in starts:
            array.append(0)
        self.storage = [self.frame_times, *starts, self._lines, self.streams]

    def add(self, frame: Frame, stream: np.ndarray) -> None:
        before, size = self.streams.size, self.streams.size + len(stream)
        self._lines.extend(frame.stored)
        self.frame_times.append(frame.start)
        self.frame_starts.append(size)
        arrays = _Arrays(
            self.streams.resize(size),
            self.starts.resize(size + 1),
            self.copy_starts.resize(size + 1),
            self._line_starts.resize(size + 1),
        )
        _append(arrays, before, stream, frame.words.first, frame.copies, frame.line_sizes)

    def document(self, number: int) -> Document:
        start, end = self._line_starts.data[number : number + 2].tolist()
        return _decode(self._lines.data[start:end].data)

    def first_of_frame(self, frame: int) -> int:
        return self.frame_starts.data.item(frame)

    def time_of_frame(self, frame: int) -> int:
        return self.frame_times.data.item(frame)

    def holding(self, positions: np.ndarray) -> np.ndarray:
        """The documents that own these positions in a tree of phrases."""
        return self.starts.used.searchsorted(positions, "right") - 1

    def of_copies(self, copies: np.ndarray) -> np.ndarray:
        """The documents that stand for these copies, which are numbered as they came."""
        return self.copy_starts.used.searchsorted(copies, "right") - 1

    def count_copies(self, documents: np.ndarray) -> int:
        return int((self.copy_starts.data[documents + 1] - self.copy_starts.data[documents]).sum())


@typed_once
@kernel()
def _append(
    store: _Arrays, at: int, stream: np.ndarray, first: np.ndarray, copies: np.ndarray, line_sizes: np.ndarray
) -> None:
    """Write a frame's documents from number `at` on, in linear time. The caller has made room for them."""
    for i in range(len(copies)):
        store.streams[at + i] = stream[i]
        store.starts[at + i + 1] = store.starts[at] + first[i + 1]
        store.copy_starts[at + i + 1] = store.copy_starts[at + i] + copies[i]
        store.line_starts[at + i + 1] = store.line_starts[at + i] + line_sizes[i]
