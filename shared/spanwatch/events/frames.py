"""A frame's documents, reduced to the distinct texts of each stream."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.events.options import MAX_STREAM_NAME, Options
from spanwatch.events.words import Words, split
from spanwatch.records import Document

Refusal = tuple[Document, BadRecord]

# The most that a tree grows by, growth of its edge table aside: a word can make a node and two edges.
_WORD_BYTES = 12 + 24 + 32 + 2 * 18
_DOCUMENT_BYTES = 200
_MAX_ID_BYTES = 1000
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_encoder = msgspec.json.Encoder()


class Frame(NamedTuple):
    """Texts with the same words are copies, and the first stands for them all. Wordless texts are left out."""

    start: int
    documents: list[Document]  # One for each distinct text of each stream.
    words: Words  # Of those.
    copies: np.ndarray  # int64[documents]; how many each stands for
    streams: list[str | None]  # In order of appearance.
    stream: np.ndarray  # int64[documents]; an index into `streams`
    stored: bytes  # `documents` as JSON Lines.

    def cost(self, trees: int) -> int:
        """A bound on the bytes that it adds to a generation with this many phrase trees."""
        return (
            len(self.words.word) * _WORD_BYTES * trees
            + len(self.documents) * _DOCUMENT_BYTES
            + len(self.stored)
        )


def in_frames(documents: Iterable[Document], options: Options) -> Iterator[tuple[int, list[Document]]]:
    """The start and the documents of each non-empty frame, in order of time."""
    ordered, seconds = sorted(documents, key=attrgetter("time")), options.frame
    for number, group in groupby(ordered, lambda document: document.time // seconds):
        yield int(number) * seconds, list(group)


def ordered(documents: Iterable[Document]) -> list[Document]:
    """By time and text. Stream and id settle ties, so that the order of arrival never shows in an alert."""
    result = sorted(documents, key=attrgetter("time", "text"))
    if any(a.time == b.time and a.text == b.text for a, b in zip(result, result[1:], strict=False)):
        result.sort(key=lambda d: (d.time, d.text, d.stream is None, d.stream or "", repr(d.id)))
    return result


def make_frame(start: int, documents: list[Document]) -> Frame:
    words = split([document.text for document in documents])
    names = [document.stream for document in documents]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    stream = np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))
    keys = words.digest + stream.astype(np.uint64) * _PRIME
    copies = np.zeros(len(documents), np.int64)
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    copies[firsts] = counts
    kept = np.flatnonzero(copies * (words.digest != 0))
    if len(kept) < len(documents):
        documents, words = [documents[i] for i in kept.tolist()], words.select(kept)
    return Frame(start, documents, words, copies[kept], list(numbers), stream[kept], _store(documents))


def _store(documents: list[Document]) -> bytes:
    try:
        return _encoder.encode_lines(documents)
    except UnicodeEncodeError:
        raise BadRecord("lone_surrogate", "a document holds a lone surrogate, which is not text") from None
    except TypeError:
        raise BadRecord("wrong_type", "a document's id must be a string, a number or other JSON") from None


def short_id(document: Document) -> object:
    """Its id, unless that would bloat an alert."""
    return document.id if len(_encoder.encode(document.id)) <= _MAX_ID_BYTES else None


def screen(
    start: int, documents: list[Document], known_streams: Iterable[str | None], options: Options
) -> tuple[Frame, list[Document], list[Refusal]]:
    """The frame of the documents that are within the limits; those documents; and the others, with why."""
    refused: list[Refusal] = []
    allowed = set(known_streams)
    names = dict.fromkeys([document.stream for document in documents])
    for name in names:
        if len(allowed) < options.max_streams and len(name or "") <= MAX_STREAM_NAME:
            allowed.add(name)
    if not allowed.issuperset(names):
        refused += [(d, _bad_stream(d, options)) for d in documents if d.stream not in allowed]
        documents = [document for document in documents if document.stream in allowed]

    limit = options.max_frame_documents
    if len(documents) > limit:
        message = f"its frame has over {limit:,} documents; use a shorter frame or raise max_frame_documents"
        refused += [(document, BadRecord("frame_too_large", message)) for document in documents[limit:]]
        documents = documents[:limit]

    frame = make_frame(start, documents)
    trees = 2 if len(allowed) > 1 else 1
    if frame.cost(trees) > options.max_frame_bytes:
        # The longest go first, so that one huge document can't push out the rest.
        lengths = np.diff(frame.words.first)
        costs = lengths * _WORD_BYTES * trees + _DOCUMENT_BYTES + np.diff(line_starts(frame.stored))
        order = np.argsort(costs, kind="stable")
        excess = order[np.cumsum(costs[order]) > options.max_frame_bytes].tolist()
        too_much = {(frame.documents[i].stream, int(frame.words.digest[i])) for i in excess}
        digests = split([document.text for document in documents]).digest.tolist()
        fits = [(d.stream, digest) not in too_much for d, digest in zip(documents, digests, strict=True)]
        message = "its frame needs over a quarter of the memory budget; use a shorter frame or raise memory"
        error = BadRecord("frame_too_large", message)
        refused += [(document, error) for document, fit in zip(documents, fits, strict=True) if not fit]
        documents = [document for document, fit in zip(documents, fits, strict=True) if fit]
        frame = make_frame(start, documents)
    return frame, documents, refused


def line_starts(lines: bytes) -> np.ndarray:
    """Where each line starts, and where the last one ends."""
    return np.concatenate(([0], np.flatnonzero(np.frombuffer(lines, np.uint8) == 10) + 1))


def _bad_stream(document: Document, options: Options) -> BadRecord:
    if len(document.stream or "") > MAX_STREAM_NAME:
        return BadRecord("too_large", f"a stream's name is over {MAX_STREAM_NAME} characters")
    return BadRecord(
        "too_many_streams",
        f"there are over {options.max_streams:,} streams; a stream should be a source with many documents, "
        "not an author. Name another field, or raise max_streams",
    )
