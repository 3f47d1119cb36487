"""Decoded spans as Python objects, and as labeled records."""

from collections.abc import Sequence
from itertools import pairwise, repeat

import msgspec
import numpy as np

from spanwatch.labeling.marking import Found
from spanwatch.records import Span, String, UnlabeledRecord

_encode = msgspec.json.Encoder().encode


def span_lists(
    found: Found, strings: Sequence[String], labels: Sequence[str], text: bool = True
) -> list[list[Span]]:
    """Each string's spans. Built a column at a time, so that the loops run in C."""
    starts, ends, numbers = found.spans.T.tolist()
    first = found.first.tolist()
    columns: list = [repeat(None), repeat(None), repeat(None)]
    if text:
        owners = [
            string for string, (a, b) in zip(strings, pairwise(first), strict=True) for _ in range(b - a)
        ]
        pieces = [owner[start:end] for owner, start, end in zip(owners, starts, ends, strict=True)]
        if all(map(isinstance, strings, repeat(str))):
            columns[0] = pieces
        else:
            columns[0] = [piece if isinstance(piece, str) else None for piece in pieces]
            columns[1] = [None if isinstance(piece, str) else list(piece) for piece in pieces]
    if len(found.confidence):
        columns[2] = found.confidence.astype(np.float64).round(4).tolist()
    spans = list(map(Span, starts, ends, map(labels.__getitem__, numbers), *columns))
    return [spans[a:b] for a, b in pairwise(first)]


class Labeled:
    """A batch of labeled records: each one's own fields, byte for byte, and then ours."""

    def __init__(
        self,
        records: Sequence[UnlabeledRecord],
        found: Found,
        tokens: int,
        labels: Sequence[str],
        snapshot: str,
        fields: bool,
        text: bool,
    ) -> None:
        self.tokens, self.unseen_tokens = tokens, found.unseen
        self._found, self._labels = found, labels
        strings = [record.string for record in records]
        spans = span_lists(found, strings, labels, text)
        added = list(map(_encode, spans))
        if fields and text:
            added = [
                b"%b,%b" % (own, _fields(*pair)) for own, *pair in zip(added, strings, spans, strict=True)
            ]
        layout = b'%b,"snapshot":"' + snapshot.encode() + b'","spans":%b}'
        self._values = [layout % (record.body[:-1], own) for record, own in zip(records, added, strict=True)]

    def values(self) -> list[bytes]:
        return self._values

    @property
    def lines(self) -> bytes:
        return b"\n".join([*self._values, b""])

    @property
    def lowest_confidence(self) -> np.ndarray:
        """Of each record's spans, as written; 1 for a record with none."""
        lowest, found = np.ones(len(self._values)), self._found
        np.minimum.at(lowest, np.repeat(np.arange(len(lowest)), np.diff(found.first)), found.confidence)
        return lowest.round(4)

    def span_counts(self) -> dict[str, int]:
        counts = np.bincount(self._found.spans[:, 2]).tolist()
        return {self._labels[number]: count for number, count in enumerate(counts) if count}


def _fields(string: String, spans: list[Span]) -> bytes:
    """The JSON members `fields` (each label's values) and `template` (outermost spans masked as <label>)."""
    fields: dict[str, list[String]] = {}
    kept: list[str] = []
    at = 0
    for span in spans:
        fields.setdefault(span.label, []).append(string[span.start : span.end])
        if span.start >= at:
            kept += [string[at : span.start]] if isinstance(string, str) else string[at : span.start]
            kept.append(f"<{span.label}>")
            at = span.end
    template = "".join(kept) + string[at:] if isinstance(string, str) else kept + string[at:]
    return _encode({"fields": fields, "template": template})[1:-1]
