"""A frame's documents, reduced to the distinct texts of each stream."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, compress, count, pairwise
from operator import attrgetter, eq

import msgspec
import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.events.options import MAX_STREAM_NAME, Options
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


class Frame(msgspec.Struct):
    """Texts with the same words are copies, and the first stands for all. Wordless texts are left out."""

    start: int
    given: list[Document]  # All, `ordered`.
    documents: list[Document]  # One for each distinct text of each stream.
    words: Words  # Of those.
    copies: np.ndarray  # int64[documents]; how many each stands for
    streams: list[str | None]  # In order of appearance.
    stream: np.ndarray  # int64[documents]; an index into `streams`
    stored: np.ndarray  # uint8; `documents` as JSON Lines,
    line_sizes: np.ndarray  # and each one's share of that.
    copy_word: np.ndarray  # Each copy as a text of one word: `word` and `first` as in `Words`,
    copy_first: np.ndarray
    copy_stream: np.ndarray  # and its stream.

    def cost(self, trees: int) -> int:
        """A bound on the bytes that it adds to a generation with this many trees of phrases."""
        documents = len(self.documents) * _DOCUMENT_BYTES + len(self.copy_stream) * _COPY_BYTES
        return len(self.words.word) * _WORD_BYTES * trees + documents + len(self.stored)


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
        texts += (more := list(map(_text, own)))
        size += len(more) + sum(map(len, more))
        if size > CHUNK_CHARACTERS // 2:
            yield from _make_frames(run, split(texts))
            run, texts, size = [], [], 0
    yield from _make_frames(run, split(texts)) if run else ()


def make_frame(start: int, documents: Iterable[Document]) -> Frame:
    return next(framed([(start, documents)]))


def _make_frames(run: list[tuple[int, list[Document]]], words: Words) -> list[Frame]:
    documents = list(chain.from_iterable(own for _, own in run))
    bounds, stream = [0, *accumulate(len(own) for _, own in run)], np.zeros(len(documents), np.int64)
    streams = [list(dict.fromkeys(map(_stream, own))) for _, own in run]
    for (_, own), names, at in zip(run, streams, bounds, strict=False):
        if len(names) > 1:
            stream[at : at + len(own)] = list(map(dict(zip(names, count())).__getitem__, map(_stream, own)))
    kept, copies, ends = _distinct(words.digest, stream, np.array(bounds))
    if len(kept) < len(documents):
        documents = list(map(documents.__getitem__, kept.tolist()))
        words, stream = words.select(kept), stream[kept]
    stored = np.frombuffer(_store(documents), np.uint8)
    lines = np.concatenate(([0], (stored == ord("\n")).nonzero()[0] + 1))
    line_sizes, copy_stream = lines[1:] - lines[:-1], stream.repeat(copies)
    copy_word, copy_first = (
        np.zeros(2 * len(copy_stream), np.uint64),
        np.arange(0, 2 * len(copy_stream) + 1, 2),
    )
    copy_word[::2] = (words.digest | 1).repeat(copies)
    return [
        Frame(
            start,
            given,
            documents[low:high],
            words.part(low, high),
            copies[low:high],
            names,
            stream[low:high],
            stored[lines[low] : lines[high]],
            line_sizes[low:high],
            copy_word[2 * first : 2 * last],
            copy_first[: last - first + 1],
            copy_stream[first:last],
        )
        for (start, given), names, ((low, first), (high, last)) in zip(
            run, streams, pairwise(ends.tolist()), strict=True
        )
    ]


@kernel(allocates=True)
def _distinct(digest: np.ndarray, stream: np.ndarray, bounds: np.ndarray) -> tuple:
    """The first document with each text in each stream of each frame, and its number of copies.

    Then, after a row of zeros, where each frame's part of those ends, and its part of all the copies.
    """
    kept, copies = np.empty(len(digest), np.int64), np.zeros(len(digest), np.int64)
    ends, n = np.zeros((len(bounds), 2), np.int64), 0
    for frame in range(1, len(bounds)):
        ends[frame, 1] = ends[frame - 1, 1]
        table = np.zeros(2 * (bounds[frame] - bounds[frame - 1]), np.int64)  # 1 + an index into `kept`.
        for document in range(bounds[frame - 1], bounds[frame]):
            if digest[document] == 0:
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
            ends[frame, 1] += 1
        ends[frame, 0] = n
    return kept[:n], copies[:n], ends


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


def screen(
    frame: Frame, known_streams: Iterable[str | None], options: Options
) -> tuple[Frame, list[Refusal]]:
    """The frame of the documents that are within the limits; and the others, with why."""
    refused: list[Refusal] = []
    documents, allowed = frame.given, set(known_streams)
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
        digests = split(list(map(_text, documents))).digest.tolist()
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
