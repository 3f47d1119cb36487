"""Decoded spans as Python objects, and as labeled records."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from operator import sub

import msgspec
import numpy as np

from spanwatch.labeling.inference.json_writer import write_lines
from spanwatch.labeling.inference.label_batch import Found
from spanwatch.records import Span, String, UnlabeledBatch
from spanwatch.span_fields import fields_and_template
from spanwatch.text.json_writing import Pieces, pieces_of
from spanwatch.text.tokens import Tokens


def span_lists(found: Found, strings: Sequence[String], labels: Sequence[str]) -> list[list[Span]]:
    """Each string's spans. Built a column at a time, so that most loops run in C."""
    starts, ends, numbers = found.spans.T.tolist()
    first = found.first.tolist()
    owners = chain.from_iterable(map(repeat, strings, map(sub, first[1:], first)))
    pieces = [owner[start:end] for owner, start, end in zip(owners, starts, ends, strict=True)]
    columns: list[Iterable] = [pieces, repeat(None)]
    if not all(map(isinstance, strings, repeat(str))):
        columns[0] = [piece if isinstance(piece, str) else None for piece in pieces]
        columns[1] = [None if isinstance(piece, str) else list(piece) for piece in pieces]
    if len(found.confidence):
        columns.append(found.confidence.astype(np.float64).round(4).tolist())
    spans = list(map(Span, starts, ends, map(labels.__getitem__, numbers), *columns))
    return [spans[a:b] for a, b in pairwise(first)]


class Labeled:
    """A batch of labeled records. `lines` has each one's own fields, byte for byte, and then ours."""

    def __init__(
        self,
        records: UnlabeledBatch,
        tokens: Tokens,
        found: Found,
        labels: Sequence[str],
        syntax: Pieces,
        fields: bool,
        text: bool,
    ) -> None:
        self.tokens, self.unseen_tokens = len(tokens.word), found.unseen
        self._found, self._labels = found, labels
        bodies = records.bodies
        if fields and text:
            strings = list(records.strings)
            added = map(
                msgspec.json.encode, map(fields_and_template, strings, span_lists(found, strings, labels))
            )
            bodies = [
                b"%b,%b" % (body[:-1], members[1:]) for body, members in zip(bodies, added, strict=True)
            ]
        self.lines: bytes = write_lines(syntax, pieces_of(bodies), tokens, found, bool(text)).tobytes()

    def __iter__(self) -> Iterator[bytes]:
        """Each line, cut out only as it is asked for, so that it is then in the processor's cache."""
        return map(bytes.rstrip, io.BytesIO(self.lines))

    @property
    def lowest_confidence(self) -> np.ndarray:
        """Of each record's spans, as written; 1 for a record with none."""
        lowest, found = np.ones(len(self._found.first) - 1), self._found
        np.minimum.at(lowest, np.repeat(np.arange(len(lowest)), np.diff(found.first)), found.confidence)
        return lowest.round(4)

    def span_counts(self) -> dict[str, int]:
        counts = np.bincount(self._found.spans[:, 2]).tolist()
        return {self._labels[number]: count for number, count in enumerate(counts) if count}
