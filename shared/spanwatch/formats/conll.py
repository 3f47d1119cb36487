"""CoNLL columns: a token and its tag on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import accumulate

from spanwatch.errors import BadRecord
from spanwatch.formats.labeled import message
from spanwatch.formats.stream import Item, Messages, Request, Source, malformed
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large
from spanwatch.records import SpanTuple

Row = tuple[int, list[str]]

TAG = re.compile(r"O|[BIELUSMbielusm][-_]\S.*")
_WORD = re.compile(r"[^ ]+")


def read(source: Source, request: Request) -> Iterator[Messages]:
    return source.grouped(_items(source, request))


def columns(line: str) -> list[str]:
    line = line.strip(" \t\ufeff")
    return [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else _WORD.findall(line)


def _items(source: Source, request: Request) -> Iterator[Item]:
    token_column = None
    for rows in _sentences(source):
        if token_column is None:
            numbered = all(len(row) > 2 and row[0] == str(i) for i, (_, row) in enumerate(rows, 1))
            token_column = int(numbered)
        yield _flaw(rows, token_column) or _record(rows, token_column, request)


def _sentences(source: Source) -> Iterator[list[Row]]:
    rows: list[Row] = []
    size = 0
    for number, line in source.lines():
        row = columns(line)
        if not row or row[0] == "-DOCSTART-":
            if rows:
                yield rows
            rows, size = [], 0
        elif rows or not _is_comment(row):
            rows.append((number, row))
            size += len(line)
            if size > MAX_RECORD_BYTES:
                raise source.bad(rows[0][0], too_large())
    if rows:
        yield rows


def _is_comment(row: list[str]) -> bool:
    """A hashtag is a token, and has a tag."""
    return row[0].startswith("#") and (row[2:3] == ["="] or not TAG.fullmatch(row[-1]))


def _flaw(rows: list[Row], token_column: int) -> tuple[int, BadRecord] | None:
    for number, row in rows:
        if len(row) < token_column + 2:
            return number, malformed("a CoNLL line needs a token and a tag, with a tab or spaces between")
        if row[-1] != "O" and not TAG.fullmatch(row[-1]):
            return number, malformed("the last column is not a tag such as O, B-place or I-place")
    return None


def _record(rows: list[Row], token_column: int, request: Request) -> Item:
    tokens = [row[token_column] for _, row in rows]
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]
    marks: list[SpanTuple] = []
    open_label = None
    for index, (_, row) in enumerate(rows):
        prefix, label = row[-1][0].upper(), row[-1][2:]
        if prefix != "O":
            continues = label == open_label and prefix in "IMEL"
            marks.append((marks.pop()[0] if continues else starts[index], starts[index + 1] - 1, label))
        open_label = label if prefix in "BIM" else None
    return rows[0][0], message(request.fields, " ".join(tokens), marks)
