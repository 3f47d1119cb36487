"""FASTA: a `>` header and a sequence. In three-line FASTA, a line with a letter per residue follows."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from spanwatch.formats.items import Items, Request, malformed
from spanwatch.formats.stream import Source
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.parser import too_long
from spanwatch.records import Span

_SAMPLE = 20
_BEFORE_HEADER = re.compile(r"\n(?=[ \t]*>)")
_RUN = re.compile(r"(.)\1*+")
_UNLABELED = dict.fromkeys(".-_0")
_MEMBRANE = {"H": "helix", "h": "helix", "M": "helix", "B": "strand", "b": "strand", "S": "signal"}
_TOPOLOGY = _MEMBRANE | dict.fromkeys("ioIOP12U.-")  # As TMbed and DeepTMHMM write it.


class _Entry(NamedTuple):
    line: int
    header: str
    rows: list[str]

    def is_paired(self) -> bool:
        return len(self.rows) == 2 and len(self.rows[0]) == len(self.rows[1])


def read(source: Source, request: Request) -> Iterator[Items]:
    runs = (
        [entry for each in sections if (entry := _entry(source, *each))]
        for sections in source.sections(_BEFORE_HEADER)
    )
    first: list[_Entry] = []
    for entries in runs:
        first += entries
        if len(first) >= _SAMPLE:
            break
    names = _label_names(first[:_SAMPLE], request)
    for entries in chain([first], runs):
        yield Items([entry.line for entry in entries], [_value(entry, names, request) for entry in entries])


def _label_names(sample: list[_Entry], request: Request) -> dict[str, str | None] | None:
    """The letters that are not labels as they stand; None if the file has no lines of labels."""
    letters = "".join(entry.rows[1] for entry in sample if entry.is_paired())
    # A sequence wrapped over two full lines is paired too, but it does not come in long runs.
    in_runs = len(_RUN.findall(letters)) * 3 <= len(letters) or not letters.replace("*", "").isalpha()
    mostly_paired = 2 * sum(entry.is_paired() for entry in sample) > len(sample)
    if request.kind != "training" and not (in_runs and mostly_paired):
        return None
    is_topology = set(letters) <= _TOPOLOGY.keys() and not _MEMBRANE.keys().isdisjoint(letters)
    return _TOPOLOGY if is_topology else _UNLABELED


def _value(entry: _Entry, names: dict[str, str | None] | None, request: Request) -> Any:
    id, *rest = entry.header.split(None, 1) or [""]
    if not entry.rows:
        return malformed("no sequence follows this header")
    if names is None:
        record = {request.fields.id: id, request.fields.text: "".join(entry.rows)}
        return record | ({"description": rest[0]} if rest else {})
    if not entry.is_paired():
        return malformed(
            "three-line FASTA needs a header, a sequence, and a line of labels of the same length"
        )
    sequence, letters = entry.rows
    if len(sequence) > MAX_LENGTH:
        return too_long()
    spans = [
        Span(*run.span(), label) for run in _RUN.finditer(letters) if (label := names.get(run[1], run[1]))
    ]
    return request.labeled(sequence, spans, id)


def _entry(source: Source, number: int, section: str) -> _Entry | None:
    """None for the blank lines and comments that may come before the first header."""
    if section.count("\n") > MAX_LENGTH // 2:
        raise source.bad(number, too_long())
    header, *lines = map(str.strip, section.split("\n"))
    rows = ["".join(line.split()) for line in lines if line and line[0] not in ";#"]
    if header.startswith(">"):
        return _Entry(number, header[1:], rows)
    if rows or header[:1] not in ";#":
        raise source.bad(number, "a FASTA file starts with a header line, `>name`")
    return None
