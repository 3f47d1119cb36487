"""A token and its tag in each row. A sentence ends at a new number, or else an empty row."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from spanwatch.errors import BadRecord
from spanwatch.formats.items import Item, Items, Request, grouped, malformed
from spanwatch.formats.labeled import iob
from spanwatch.formats.tabular.columns import TOKEN_COLUMNS, name_key
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.parser import too_long

_TAG_COLUMNS = ("ner tag", "ner", "tag", "label", "labels", "iob", "bio")


class TokenColumns(NamedTuple):
    token: str
    tag: str
    sentence: str | None


def token_columns(names: Sequence[str]) -> TokenColumns | None:
    by_key = {name_key(name): name for name in names}
    token = next((by_key[key] for key in TOKEN_COLUMNS if key in by_key), None)
    tag = next((by_key[key] for key in _TAG_COLUMNS if key in by_key), None)
    sentence = next((name for key, name in by_key.items() if key.startswith("sent")), None)
    return TokenColumns(token, tag, sentence) if token and tag else None


def as_sentences(batches: Iterator[Items], request: Request) -> Iterator[Items]:
    """The batches of a table for training: its sentences if it is such a table, and else as they are."""
    first = next(batches, Items([], []))
    row = next((value for value in first.values if isinstance(value, dict)), {})
    columns = None if request.fields.text in row else token_columns(list(row))
    if columns is None:
        return chain([first], batches)
    items = chain.from_iterable(zip(*batch, strict=True) for batch in chain([first], batches))
    return grouped(_sentences(items, columns, request))


def _sentences(items: Iterable[Item], columns: TokenColumns, request: Request) -> Iterator[Item]:
    lines: list[int] = []
    tokens: list[str] = []
    tags: list[str] = []
    token, tag, numbered_by = columns
    current, max_tokens = None, MAX_LENGTH // 2
    for line, row in items:
        if not isinstance(row, dict):
            yield line, row
            continue
        if numbered_by is None:
            is_first = bool(lines) and line > lines[-1] + 1
        elif is_first := (sentence := row[numbered_by]) != current and sentence not in (None, ""):
            current = sentence
        if is_first and lines:
            yield _sentence(lines, tokens, tags, request)
            lines, tokens, tags = [], [], []
        lines.append(line)
        tokens.append(str(row[token]))
        tags.append(str(row[tag]).strip())
        if len(lines) > max_tokens:
            yield lines[0], too_long()
            lines, tokens, tags = [], [], []
    if lines:
        yield _sentence(lines, tokens, tags, request)


def _sentence(lines: list[int], tokens: list[str], tags: list[str], request: Request) -> Item:
    try:
        return lines[0], request.labeled(" ".join(tokens), iob.spans_of(tokens, tags, bare=True))
    except ValueError as error:
        problem: BadRecord = malformed("the row's tag is not one such as O, B-place or I-place")
        return lines[error.args[0]], problem
