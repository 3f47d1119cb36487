"""The documents of a generation, numbered as they came, and the positions and copies that each owns."""

from pathlib import Path

import msgspec
import numpy as np

from spanwatch.events.frames.frame import Frame
from spanwatch.native.growable import Column
from spanwatch.native.jit import kernel
from spanwatch.records import Document

_decode = msgspec.json.Decoder(Document).decode


class Ledger:
    def __init__(self, directory: Path | None) -> None:
        self.frame_times = Column(np.int64)
        self.frame_documents = Column(np.int64)  # Frame f owns the documents from item f to item f + 1,
        self.starts = Column(np.int64, directory)  # and they own positions,
        self.copy_starts = Column(np.int64, directory)  # copies
        self._line_starts = Column(np.int64, directory)  # and stored bytes in the same way.
        self._lines = Column(np.uint8, directory)
        self.streams = Column(np.int32, directory)
        bounds = (self.frame_documents, self.starts, self.copy_starts, self._line_starts)
        for column in bounds:
            column.append(0)
        self.columns = [self.frame_times, *bounds, self._lines, self.streams]

    def add(self, frame: Frame, stream: np.ndarray) -> None:
        first, size = self.streams.size, self.streams.size + len(stream)
        self._lines.extend(frame.stored)
        self.frame_times.append(frame.start)
        self.frame_documents.append(size)
        _continue(
            self.streams.resize(size),
            self.starts.resize(size + 1),
            self.copy_starts.resize(size + 1),
            self._line_starts.resize(size + 1),
            first,
            stream,
            frame.words.first,
            frame.copies,
            frame.line_sizes,
        )

    def document(self, number: int) -> Document:
        start, end = self._line_starts.data[number : number + 2].tolist()
        return _decode(self._lines.data[start:end].data)


@kernel()
def _continue(
    streams: np.ndarray,
    starts: np.ndarray,
    copy_starts: np.ndarray,
    line_starts: np.ndarray,
    at: int,
    stream: np.ndarray,
    first: np.ndarray,
    copies: np.ndarray,
    line_sizes: np.ndarray,
) -> None:
    for i in range(len(copies)):
        streams[at + i] = stream[i]
        starts[at + i + 1] = starts[at] + first[i + 1]
        copy_starts[at + i + 1] = copy_starts[at + i] + copies[i]
        line_starts[at + i + 1] = line_starts[at + i] + line_sizes[i]
