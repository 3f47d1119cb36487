"""Which reader a file needs, by its extension and its first lines."""

import re

from spanwatch.errors import SpanwatchError
from spanwatch.formats import conll, csv_table, markers
from spanwatch.formats.stream import Request, Source

_SUFFIXES = {
    "json": ".json .jsonl .ndjson",
    "csv": ".csv .tsv .tab",
    "conll": ".conll .iob .iob2 .bio .bilou .bioes",
    "xml": ".xml",
    "fasta": ".fasta .fa .faa .fna .fas .3line",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BINARY = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed; give it a name that ends in .gz, or pipe it through gunzip",
    b"PAR1\x15": "a Parquet file; save it as CSV or JSON Lines",
}


def choose(source: Source, request: Request, asked: str | None) -> str:
    for magic, what in _BINARY.items():
        if source.head.startswith(magic):
            raise SpanwatchError(f"{source.name} is {what}")
    head = source.head.decode(errors="replace").lstrip()
    lines = [line.strip() for line in head[:20_000].splitlines() if line.strip()]
    if not lines:
        return "jsonl"
    name = asked or _BY_SUFFIX.get(source.suffix) or _by_content(head, lines, request)
    if name is None:
        raise SpanwatchError(
            f"{source.name} shows no labels; mark them like `ship to [12 Oak St](address)`, "
            "or give --pattern, or --format"
        )
    if name == "csv" and not asked and _is_conll(lines) and not _is_table(lines, request):
        return "conll"
    if name == "json":
        first = re.split("[\r\n]", head, maxsplit=1)[0].strip()
        one_a_line = first.endswith("}") or (first != "{" and source.suffix != ".json")
        return "jsonl" if one_a_line and not first.startswith("[") else "json"
    return name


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
    if _is_conll(lines):
        return "conll"
    return "markers" if markers.MARKER.search(head) else None


def _is_table(lines: list[str], request: Request) -> bool:
    separator = csv_table.header_separator(lines[0], request.fields.text)
    return separator is not None and separator in lines[0]


def _is_conll(lines: list[str]) -> bool:
    rows = [conll.columns(line) for line in lines[:-1][:50] or lines if not line.startswith("#")]
    return 2 * sum(len(row) > 1 and bool(conll.TAG.fullmatch(row[-1])) for row in rows) > len(rows)
