"""The detector's state, as the records of a compacted topic.

checkpoint   JSON: the input's offsets, and the number and checksum of the pieces that count
piece/<n>    a frame's start (8 bytes), then a stretch of that frame's log: JSON Lines of `FrameEntry`;
             or STATE in place of a start, then a stretch of `Detector.state()`, compressed

Only the checkpoint commits anything: a piece with a number past its `next_piece` doesn't count. Trees are not
stored. They are rebuilt from the frames, which are deleted once no tree needs them.
In format 1 the state was part of the checkpoint.
"""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from spanwatch.errors import BadModel
from spanwatch.records import Document
from spanwatch_services import stored_json
from spanwatch_services.kafka.outputs import Output
from spanwatch_services.offsets import Fingerprints, Offsets

FORMAT = 2
CHECKPOINT, PIECE = b"checkpoint", b"piece/"
START_BYTES = 8
STATE = 2**62  # Later than any frame.
PIECE_BYTES = 512 * 2**10

Scan = Callable[[], Iterable[Message]]
"""Reads the whole topic, from its beginning."""


class FrameEntry(msgspec.Struct, omit_defaults=True):
    """Documents that joined a frame, and where each came from."""

    documents: list[Document] = []
    partitions: list[int] = []  # Their ids.
    offsets: list[int] = []
    refused: list[int] = []  # Those left out when the frame closed, by their index among all its documents.


class Position(msgspec.Struct):
    """How far into the input the state reaches, by partition id (see kafka/subscription.py)."""

    topic_id: str
    offsets: Offsets
    latest: dict[int, list[float]]  # The times of each partition's last documents.
    topic_name: str = ""  # Of the topic whose partition ids are plain numbers, as they are if it is alone.
    fingerprints: Fingerprints = {}  # They go with `offsets`.
    reread_until: Offsets = {}  # After the loss of the frames, these offsets are being reached a second time.
    counted_until: int | None = None  # And the frames before this time had been closed.
    topic_ids: dict[str, str] = {}  # With several topics, in place of `topic_id`: the id of each, by name.
    is_live: bool = False  # See `Framer`.
    watched_until: float | None = None  # See `Outages`.
    announced: list[tuple[tuple[str, ...], float]] = []  # The stories that metrics show, and until when.
    unannounced: list[str] = []  # The ids of stories whose first alert came too late to be shown.


class Checkpoint(msgspec.Struct):
    format: int
    position: Position
    topic_id: str  # Of the frames topic, when the writer took over.
    keep_from: int | None  # The start of the oldest frame that counts.
    next_piece: int
    pieces: int
    checksum: int  # The sum of the pieces' CRC-32s.
    state_from: int = 0  # The number of the state's first piece.
    detector: msgspec.Raw = msgspec.Raw(b"null")  # The state, in format 1.


class _PieceLocation(NamedTuple):
    start: int
    checksum: int
    partition: int | None
    offset: int | None


@dataclass(slots=True)
class _Pieces:
    numbers: "array[int]" = field(default_factory=lambda: array("q"))
    checksum: int = 0


class FrameLog:
    def __init__(self, topic: str, topic_id: str, max_message_bytes: int, scan: Scan) -> None:
        """Reads the topic once, for the checkpoint and the location of each piece."""
        self._topic, self.topic_id, self._scan = topic, topic_id, scan
        self._piece_bytes = min(PIECE_BYTES, max_message_bytes // 2)
        self._frames: dict[int, _Pieces] = defaultdict(_Pieces)
        self._pieces = self._checksum = 0
        self._unneeded: list[int] = []
        self.last_written, self._locations, self._state_pieces = _index(scan())
        found = None
        if self.last_written is not None:
            found = stored_json.decode(self.last_written, Checkpoint, FORMAT, "the checkpoint")
        self.found = found
        self._keep_from = found.keep_from if found else None
        self._next_piece = found.next_piece if found else 0
        self._state_from = found.state_from if found else 0
        for number, location in sorted(self._locations.items()):
            if number >= self._next_piece:
                del self._locations[number]
            elif self._is_given_up(number, location.start):
                self._unneeded.append(number)
            else:
                self._note(number, location.start, location.checksum)

    @property
    def is_whole(self) -> bool:
        return not self.found or (self.found.pieces, self.found.checksum) == (self._pieces, self._checksum)

    @property
    def has_state(self) -> bool:
        return STATE in self._frames

    def state(self) -> bytes:
        """That of the checkpoint that was found."""
        if self.found and self.found.format == 1:
            return bytes(self.found.detector)
        numbers = self._frames[STATE].numbers if self.has_state else ()
        try:
            return zlib.decompress(b"".join(self._state_pieces[number] for number in numbers))
        except zlib.error as error:
            raise BadModel(f"the detector's state is damaged: {error}") from None

    def read(self, low: int | None = None) -> Iterator[tuple[int, FrameEntry]]:
        """Each stored frame from this start on, in order. It holds few of them in memory at once."""
        starts = sorted(
            (start for start in self._frames.keys() - {STATE} if low is None or start >= low), reverse=True
        )
        waiting: dict[int, dict[int, bytes]] = defaultdict(dict)
        for message in self._scan() if starts else ():
            number = _number(message.key())
            location = self._locations.get(number)
            if (
                location
                and location[2:] == (message.partition(), message.offset())
                and starts
                and starts[-1] <= location.start < STATE
            ):
                waiting[location.start][number] = (message.value() or b"")[START_BYTES:]
                while starts and len(waiting[starts[-1]]) == len(self._frames[starts[-1]].numbers):
                    start = starts.pop()
                    yield start, _joined(waiting.pop(start))
        if starts:
            raise BadModel("frames vanished while they were read")

    def finish_reading(self) -> None:
        self._locations, self._state_pieces = {}, {}

    def append(self, start: int, entry: FrameEntry) -> list[Output]:
        return self._append(start, msgspec.json.encode(entry) + b"\n")

    def replace_state(self, state: bytes) -> list[Output]:
        """The state is written only when it has changed, and in pieces, since it may outgrow a message."""
        self._forget([STATE] if self.has_state else [])
        self._state_from = self._next_piece
        return self._append(STATE, zlib.compress(state, 1))

    def _append(self, start: int, line: bytes) -> list[Output]:
        outputs = []
        for at in range(0, len(line), self._piece_bytes):
            value = start.to_bytes(START_BYTES, signed=True) + line[at : at + self._piece_bytes]
            key = b"%s%d" % (PIECE, self._next_piece)
            self._note(self._next_piece, start, zlib.crc32(value, zlib.crc32(key)))
            self._next_piece += 1
            outputs.append(Output(self._topic, value, key))
        return outputs

    def checkpoint(self, position: Position, keep_from: int | None) -> Output:
        """The record that commits all that was appended, and gives up the frames before `keep_from`."""
        if keep_from is not None and keep_from != self._keep_from:
            self._keep_from = keep_from
            self._forget([start for start in self._frames if start < keep_from])
        self.last_written = msgspec.json.encode(
            Checkpoint(
                FORMAT,
                position,
                self.topic_id,
                self._keep_from,
                self._next_piece,
                self._pieces,
                self._checksum,
                self._state_from,
            )
        )
        return Output(self._topic, self.last_written, CHECKPOINT)

    def forget_all(self) -> None:
        """Start afresh. The old pieces must be deleted before the next checkpoint is written."""
        self._forget(list(self._frames))
        self._keep_from = None

    def take_tombstones(self) -> list[Output]:
        """Deletes the pieces that the last checkpoint gave up. Send these only once it is committed."""
        numbers, self._unneeded = self._unneeded, []
        return [Output(self._topic, None, b"%s%d" % (PIECE, number)) for number in numbers]

    def _is_given_up(self, number: int, start: int) -> bool:
        if start == STATE:
            return number < self._state_from
        return self._keep_from is not None and start < self._keep_from

    def _note(self, number: int, start: int, checksum: int) -> None:
        pieces = self._frames[start]
        pieces.numbers.append(number)
        pieces.checksum += checksum
        self._pieces += 1
        self._checksum += checksum

    def _forget(self, starts: list[int]) -> None:
        for pieces in map(self._frames.pop, starts):
            self._unneeded += pieces.numbers
            self._pieces -= len(pieces.numbers)
            self._checksum -= pieces.checksum


def _index(messages: Iterable[Message]) -> tuple[bytes | None, dict[int, _PieceLocation], dict[int, bytes]]:
    """The last checkpoint, the last version of each piece, and the contents of those of states."""
    checkpoint, locations, states = None, {}, {}
    for message in messages:
        key, value = message.key() or b"", message.value()
        if key == CHECKPOINT:
            checkpoint = value
        elif (number := _number(key)) >= 0 and value is not None:
            start = int.from_bytes(value[:START_BYTES], signed=True)
            checksum = zlib.crc32(value, zlib.crc32(key))
            locations[number] = _PieceLocation(start, checksum, message.partition(), message.offset())
            if start == STATE:
                states[number] = value[START_BYTES:]
        else:
            locations.pop(number, None)
            states.pop(number, None)
    return checkpoint, locations, states


def _number(key: bytes | None) -> int:
    """-1 for a key that is not a piece's."""
    return int(key[len(PIECE) :]) if key and key.startswith(PIECE) and key[len(PIECE) :].isdigit() else -1


_entries = msgspec.json.Decoder(FrameEntry).decode_lines


def _joined(pieces: dict[int, bytes]) -> FrameEntry:
    whole = FrameEntry()
    for entry in _entries(b"".join(pieces[number] for number in sorted(pieces))):
        whole.documents += entry.documents
        whole.partitions += entry.partitions
        whole.offsets += entry.offsets
        whole.refused += entry.refused
    return whole
