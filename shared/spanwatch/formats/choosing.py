"""Which reader a file needs, by its extension and its first lines."""

import re

from spanwatch.errors import SpanwatchError, setting
from spanwatch.formats.items import Request
from spanwatch.formats.labeled import conll, iob_lines, markers
from spanwatch.formats.stream import Source
from spanwatch.formats.tabular import csv_table
from spanwatch.formats.tabular.token_rows import token_columns

_SUFFIXES = {
    "json": ".json .jsonl .ndjson",
    "csv": ".csv .tsv .tab",
    "conll": ".conll .iob .iob2 .bio .bilou .bioes",
    "xml": ".xml",
    "fasta": ".fasta .fa .faa .fna .fas .3line",
    "brat": ".ann",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BY_MAGIC = {b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel", b"PAR1\x15": "parquet"}
_UNREAD = {
    b"\x1f\x8b": "compressed; give it a name that ends in .gz, or pipe it through gunzip",
    b"\x28\xb5\x2f\xfd": "compressed; pipe it through zstdcat",
    b"\xfd7zXZ": "compressed; pipe it through xzcat",
    b"BZh91AY": "compressed; pipe it through bzcat",
}
_HEAD_LENGTH = 20_000


def choose(source: Source, request: Request, asked: str | None) -> str:
    if name := _by_magic(source):
        return name
    head = source.head.decode(errors="replace").lstrip()
    name = asked or _BY_SUFFIX.get(source.suffix)
    if not head:
        return "brat" if name == "brat" else "jsonl"
    lines = [line.strip() for line in head[:_HEAD_LENGTH].splitlines() if line.strip()]
    name = name or _by_content(head, lines, request)
    if name is None:
        raise SpanwatchError(
            f"{source.name} shows no labels; mark them like `ship to [12 Oak St](address)`, "
            f"or give {setting('pattern')} or {setting('format')}"
        )
    if name == "csv" and not asked and not _is_table(lines, request):
        return _iob_layout(head, lines) or name
    if name == "conll":
        return _iob_layout(head, lines) or name
    if name == "json":
        first = re.split("[\r\n]", head, maxsplit=1)[0].strip()
        one_a_line = first.endswith("}") or (first != "{" and source.suffix != ".json")
        return "jsonl" if one_a_line and not first.startswith("[") else "json"
    return name


def _by_magic(source: Source) -> str | None:
    for magic, what in _UNREAD.items():
        if source.head.startswith(magic):
            raise SpanwatchError(f"{source.name} is {what}")
    if source.suffix == ".zip":
        raise SpanwatchError(f"{source.name} is a zip archive; unpack it")
    return next((name for magic, name in _BY_MAGIC.items() if source.head.startswith(magic)), None)


def _by_content(head: str, lines: list[str], request: Request) -> str | None:
    if re.match(r'\{\s*("|$)|\[\s*(\{\s*"|"[^"\n]*"\s*(,|\]\s*$)|\]?\s*$)', head):
        return "json"
    if re.match(r"(>[^\n]*\n[A-Za-z*-]{10,}|>\S[^\n]*\n[A-Z*-]{3,})\r?(\n|$)", head):
        return "fasta"
    if head.startswith("<?xml") or (request.kind == "training" and re.match(r"<\w+>\s*<\w", head)):
        return "xml"
    if _is_table(lines, request):
        return "csv"
    if request.kind != "training":
        return "lines"
    if 2 * sum(bool(markers.MARKER.search(line)) for line in lines) > len(lines):
        return "markers"
    return _iob_layout(head, lines) or ("markers" if markers.MARKER.search(head) else None)


def _is_table(lines: list[str], request: Request) -> bool:
    """A first line that starts with `word` may be CoNLL, so only a text's or a sentence's column counts."""
    separator = csv_table.header_separator(lines[0], request._replace(kind="unlabeled"))
    if separator is not None:
        return separator in lines[0]
    separator = csv_table.header_separator(lines[0], request)
    columns = token_columns(csv_table.header_cells(lines[0], separator)) if separator else None
    return columns is not None and (separator != "\t" or columns.sentence is not None)


def _iob_layout(head: str, lines: list[str]) -> str | None:
    if iob_lines.separator_of(lines):
        return "iob-lines"
    whole_lines = lines[:-1] if len(head) > _HEAD_LENGTH else lines
    return "conll" if conll.layout_of("\n".join(whole_lines)) else None
