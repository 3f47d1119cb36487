"""A frame's documents, reduced to the distinct texts of each stream."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, count, pairwise
from operator import attrgetter, eq
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.events.frames.wording import phrase_texts
from spanwatch.events.options import MAX_STREAM_NAME, Options
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel
from spanwatch.records import Document
from spanwatch.text.words import CHUNK_CHARACTERS, Words, split

Refusal = tuple[Document, BadRecord]

# The most that a tree grows by, growth of its edge table aside: a word can make a node and two edges.
_WORD_BYTES = 12 + 24 + 32 + 2 * 18
_DOCUMENT_BYTES, _COPY_BYTES = 160, 24
_MAX_ID_BYTES = 1000
_text, _time, _stream = map(attrgetter, ("text", "time", "stream"))
_encoder = msgspec.json.Encoder()


class Terms(NamedTuple):
    """Documents as an index takes them."""

    word: np.ndarray  # uint64[positions]; as in `Words`
    first: np.ndarray  # int64[documents + 1]; as in `Words`
    stream: np.ndarray  # int64[documents]


class Frame(msgspec.Struct):
    """Texts with the same words are copies, and the first stands for all. Wordless texts are left out."""

    start: int
    received: list[Document]  # All, `ordered`.
    distinct_of: np.ndarray  # int64[received]; the one in `documents` with the same words, or -1
    documents: list[Document]  # One for each distinct text of each stream.
    texts: Sequence[str]  # The `phrase_texts` of `documents`.
    words: Words  # Of `texts`.
    copies: np.ndarray  # int64[documents]; how many each stands for
    streams: list[str | None]  # In order of appearance.
    stream_sizes: list[int]  # How many each has in `received`.
    stream: np.ndarray  # int64[documents]; an index into `streams`
    stored: np.ndarray  # uint8; `documents` as JSON Lines
    line_sizes: np.ndarray  # int64[documents]; each one's bytes in `stored`
    whole_texts: Terms  # Each copy, as a document whose one word is the hash of its text.

    def cost(self, trees: int) -> int:
        """A bound on the bytes that it adds to a history with this many trees of phrases."""
        documents = len(self.documents) * _DOCUMENT_BYTES + len(self.whole_texts.stream) * _COPY_BYTES
        return len(self.words.word) * _WORD_BYTES * trees + documents + len(self.stored)

    def copies_of(self, documents: np.ndarray) -> list[Document]:
        """All that were received with the words of these distinct documents."""
        wanted = np.zeros(len(self.documents) + 1, bool)  # The last is for those that have no words.
        wanted[documents] = True
        return list(compress(self.received, wanted[self.distinct_of].tolist()))


class _Streams(NamedTuple):
    """The streams of a run of frames."""

    names: list[list[str | None]]  # Each frame's `streams`.
    sizes: list[list[int]]  # Its `stream_sizes`.
    number: np.ndarray  # int64[documents]; an index into its frame's names


class _Distinct(NamedTuple):
    """The distinct texts of a run of frames."""

    documents: np.ndarray  # int64[distinct]; the first document with each text in each stream of each frame
    copies: np.ndarray  # int64[distinct]
    distinct_of: np.ndarray  # int64[documents]; as in `Frame`
    bounds: np.ndarray  # int64[frames + 1]; each frame's part of those
    copy_bounds: np.ndarray  # int64[frames + 1]; each frame's part of all the copies


def in_frames(documents: Iterable[Document], options: Options) -> Iterator[tuple[int, list[Document]]]:
    """The start and the documents of each non-empty frame, in order of time."""
    by_time, low = sorted(documents, key=_time), 0
    while low < len(by_time):
        start = options.frame_start(by_time[low].time)
        high = bisect_left(by_time, start + options.frame, low, key=_time)
        yield start, by_time[low:high]
        low = high


def ordered(documents: Iterable[Document]) -> list[Document]:
    """By time and text. Stream and id settle ties, so that the order of arrival never shows in an alert."""
    result = sorted(documents, key=_time)
    times, end = list(map(_time, result)), 0
    for start in compress(count(), map(eq, times, times[1:])):
        if start < end:
            continue
        tied = result[start : (end := bisect_right(times, times[start], start))]
        tied.sort(key=_text if len(set(map(_text, tied))) == len(tied) else _all_but_time)
        result[start:end] = tied
    return result


def _all_but_time(document: Document) -> tuple:
    return document.text, document.stream is None, document.stream or "", repr(document.id)


def framed(frames: Iterable[tuple[int, Iterable[Document]]]) -> Iterator[Frame]:
    """A `Frame` of each. Small ones are made many at a time."""
    run: list[tuple[int, list[Document]]] = []
    texts: list[str] = []
    size = 0
    for start, documents in frames:
        run.append((start, own := ordered(documents)))
        texts += (more := phrase_texts(own))
        size += len(more) + sum(map(len, more))
        if size > CHUNK_CHARACTERS // 2:
            yield from _make_frames(run, texts)
            run, texts, size = [], [], 0
    if run:
        yield from _make_frames(run, texts)


def make_frame(start: int, documents: Iterable[Document]) -> Frame:
    return next(framed([(start, documents)]))


def _make_frames(run: list[tuple[int, list[Document]]], texts: list[str]) -> list[Frame]:
    # Each text is split once. In a log nearly all are copies.
    numbers: dict[str, int] = {}
    text_of = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int64)
    words = split(list(numbers))
    documents = list(chain.from_iterable(own for _, own in run))
    bounds = [0, *accumulate(len(own) for _, own in run)]
    streams, stream_sizes, stream = _number_streams(documents, bounds)
    distinct = _find_distinct(words.digest[text_of], stream, np.array(bounds))
    if len(distinct.documents) < len(documents):
        kept = distinct.documents.tolist()
        documents, texts = list(map(documents.__getitem__, kept)), list(map(texts.__getitem__, kept))
        text_of, stream = text_of[distinct.documents], stream[distinct.documents]
    if not np.array_equal(text_of, np.arange(len(numbers))):
        words = words.select(text_of)
    stored = np.frombuffer(_store(documents), np.uint8)
    lines = np.concatenate(([0], (stored == ord("\n")).nonzero()[0] + 1))
    line_sizes, copy_stream = lines[1:] - lines[:-1], stream.repeat(distinct.copies)
    copy_first = np.arange(0, 2 * len(copy_stream) + 1, 2)
    copy_word = np.zeros(2 * len(copy_stream), np.uint64)
    copy_word[::2] = (words.digest | 1).repeat(distinct.copies)
    parts = bounds[:-1], pairwise(distinct.bounds.tolist()), pairwise(distinct.copy_bounds.tolist())
    return [
        Frame(
            start=start,
            received=received,
            distinct_of=distinct.distinct_of[at : at + len(received)],
            documents=documents[low:high],
            texts=texts[low:high],
            words=words.part(low, high),
            copies=distinct.copies[low:high],
            streams=names,
            stream_sizes=sizes,
            stream=stream[low:high],
            stored=stored[lines[low] : lines[high]],
            line_sizes=line_sizes[low:high],
            whole_texts=Terms(
                copy_word[2 * first : 2 * last], copy_first[: last - first + 1], copy_stream[first:last]
            ),
        )
        for (start, received), names, sizes, at, (low, high), (first, last) in zip(
            run, streams, stream_sizes, *parts, strict=True
        )
    ]


def _number_streams(documents: list[Document], bounds: list[int]) -> _Streams:
    """Frame f has `documents[bounds[f]:bounds[f + 1]]`."""
    of_document = list(map(_stream, documents))
    streams = _Streams([], [], np.zeros(len(documents), np.int64))
    for low, high in pairwise(bounds):
        own = of_document[low:high]
        streams.names.append(names := list(dict.fromkeys(own)))
        if len(names) > 1:
            streams.number[low:high] = list(map(dict(zip(names, count())).__getitem__, own))
            streams.sizes.append(np.bincount(streams.number[low:high]).tolist())
        else:
            streams.sizes.append([high - low] * len(names))
    return streams


@kernel(allocates=True)
def _find_distinct(digest: np.ndarray, stream: np.ndarray, bounds: np.ndarray) -> _Distinct:
    """Frame f has the documents `bounds[f]:bounds[f + 1]`, each with a uint64 digest and an int64 stream.

    A digest of 0 is left out. Each frame gets a hash table, so the time is linear.
    """
    kept, copies = empty(len(digest), np.int64), zeros(len(digest), np.int64)
    kept_bounds, copy_bounds = zeros(len(bounds), np.int64), zeros(len(bounds), np.int64)
    distinct_of, n, all_copies = empty(len(digest), np.int64), 0, 0
    for frame in range(1, len(bounds)):
        table = zeros(2 * (bounds[frame] - bounds[frame - 1]), np.int64)  # 1 + an index into `kept`.
        for document in range(bounds[frame - 1], bounds[frame]):
            if digest[document] == 0:
                distinct_of[document] = -1
                continue
            slot = (np.int64(digest[document] >> np.uint64(2)) + stream[document]) % len(table)
            while table[slot]:
                other = kept[table[slot] - 1]
                if digest[other] == digest[document] and stream[other] == stream[document]:
                    break
                slot = (slot + 1) % len(table)
            else:
                kept[n], table[slot] = document, n + 1
                n += 1
            copies[table[slot] - 1] += 1
            distinct_of[document] = table[slot] - 1 - kept_bounds[frame - 1]
            all_copies += 1
        kept_bounds[frame], copy_bounds[frame] = n, all_copies
    return _Distinct(kept[:n], copies[:n], distinct_of, kept_bounds, copy_bounds)


def _store(documents: list[Document]) -> bytes:
    try:
        return _encoder.encode_lines(documents)
    except UnicodeEncodeError:
        raise BadRecord("lone_surrogate", "a document holds a lone surrogate, which is not text") from None
    except TypeError:
        raise BadRecord(
            "wrong_type", "a document's fields must be plain strings, numbers or other JSON"
        ) from None


def short_id(document: Document) -> object:
    """Its id, unless that would bloat an alert."""
    return document.id if len(_encoder.encode(document.id)) <= _MAX_ID_BYTES else None


def apply_limits(
    frame: Frame, known_streams: Iterable[str | None], options: Options
) -> tuple[Frame, list[Refusal]]:
    """The frame of the documents that are within the limits; and the others, with why."""
    refused: list[Refusal] = []
    documents, allowed = frame.received, set(known_streams)
    is_small = len(documents) <= options.max_frame_documents and frame.cost(2) <= options.max_frame_bytes
    if is_small and allowed.issuperset(frame.streams):  # As nearly all are.
        return frame, refused
    for name in frame.streams:
        if len(allowed) < options.max_streams and len(name or "") <= MAX_STREAM_NAME:
            allowed.add(name)
    if not allowed.issuperset(frame.streams):
        refused += [(d, _bad_stream(d, options)) for d in documents if d.stream not in allowed]
        documents = [document for document in documents if document.stream in allowed]

    limit = options.max_frame_documents
    if len(documents) > limit:
        message = f"its frame has over {limit:,} documents; use a shorter frame or raise max_frame_documents"
        refused += [(document, BadRecord("frame_too_large", message)) for document in documents[limit:]]
        documents = documents[:limit]

    if refused:
        frame = make_frame(frame.start, documents)
    trees = 2 if len(allowed) > 1 else 1
    if frame.cost(trees) > options.max_frame_bytes:
        # The longest go first, so that one huge document can't push out the rest.
        lengths = np.diff(frame.words.first)
        costs = lengths * _WORD_BYTES * trees + _DOCUMENT_BYTES + frame.copies * _COPY_BYTES
        costs += frame.line_sizes
        order = np.argsort(costs, kind="stable")
        excess = order[np.cumsum(costs[order]) > options.max_frame_bytes].tolist()
        too_much = {(frame.documents[i].stream, int(frame.words.digest[i])) for i in excess}
        digests = split(phrase_texts(documents)).digest.tolist()
        fits = [(d.stream, digest) not in too_much for d, digest in zip(documents, digests, strict=True)]
        message = "its frame needs over a quarter of the memory budget; use a shorter frame or raise memory"
        error = BadRecord("frame_too_large", message)
        refused += [(document, error) for document, fit in zip(documents, fits, strict=True) if not fit]
        frame = make_frame(frame.start, compress(documents, fits))
    return frame, refused


def _bad_stream(document: Document, options: Options) -> BadRecord:
    if len(document.stream or "") > MAX_STREAM_NAME:
        return BadRecord("too_large", f"a stream's name is over {MAX_STREAM_NAME} characters")
    return BadRecord(
        "too_many_streams",
        f"there are over {options.max_streams:,} streams; a stream should be a source with many documents, "
        "not an author. Name another field, or raise max_streams",
    )
