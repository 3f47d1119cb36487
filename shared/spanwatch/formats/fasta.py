"""FASTA: a `>` header and a sequence. In three-line FASTA, a line with a letter per residue follows."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import msgspec

from spanwatch.formats.labeled import message
from spanwatch.formats.stream import Item, Messages, Request, Source, malformed
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large

_SAMPLE = 20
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


def read(source: Source, request: Request) -> Iterator[Messages]:
    return source.grouped(_items(source, request))


def _items(source: Source, request: Request) -> Iterator[Item]:
    entries = _entries(source)
    sample = list(islice(entries, _SAMPLE))
    letters = "".join(entry.rows[1] for entry in sample if entry.is_paired())
    # A sequence wrapped over two full lines is paired too, but it does not come in long runs.
    in_runs = len(_RUN.findall(letters)) * 3 <= len(letters) or not letters.replace("*", "").isalpha()
    mostly_paired = 2 * sum(entry.is_paired() for entry in sample) > len(sample)
    labeled = request.kind == "training" or (in_runs and mostly_paired)
    is_topology = set(letters) <= _TOPOLOGY.keys() and not _MEMBRANE.keys().isdisjoint(letters)
    names = _TOPOLOGY if is_topology else _UNLABELED
    for entry in chain(sample, entries):
        id, *rest = entry.header.split(None, 1) or [""]
        if not entry.rows:
            yield entry.line, malformed("no sequence follows this header")
        elif labeled and entry.is_paired():
            runs = ((*run.span(), names.get(run[1], run[1])) for run in _RUN.finditer(entry.rows[1]))
            marks = [(start, end, label) for start, end, label in runs if label]
            yield entry.line, message(request.fields, entry.rows[0], marks, id)
        elif labeled:
            problem = "three-line FASTA needs a header, a sequence, and a line of labels of the same length"
            yield entry.line, malformed(problem)
        else:
            record = {request.fields.id: id, request.fields.text: "".join(entry.rows)}
            yield entry.line, msgspec.json.encode(record | ({"description": rest[0]} if rest else {}))


def _entries(source: Source) -> Iterator[_Entry]:
    entry, size = None, 0
    for number, line in source.lines():
        line = line.strip()
        if line.startswith(">"):
            if entry:
                yield entry
            entry, size = _Entry(number, line[1:], []), 0
        elif line and not line.startswith((";", "#")):
            if entry is None:
                raise source.bad(number, "a FASTA file starts with a header line, `>name`")
            entry.rows.append("".join(line.split()))
            size += len(line)
            if size > MAX_RECORD_BYTES:
                raise source.bad(entry.line, too_large())
    if entry:
        yield entry
