"""Phrases and examples as their authors wrote them."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spanwatch.events.alerts import Example
from spanwatch.events.baselines.history import History
from spanwatch.events.frames.dates import touches_date
from spanwatch.events.frames.frame import short_id
from spanwatch.events.frames.wording import phrase_texts
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS
from spanwatch.events.reporting.json_entries import readable_entry
from spanwatch.records import Document
from spanwatch.text.markup import blank_markup
from spanwatch.text.words import split

MAX_PHRASE_CHARACTERS = 200
MAX_EXAMPLE_CHARACTERS = 280

_LINK = re.compile(r"(?:\b\w+://|\bwww\.)[!-~]*", re.ASCII | re.IGNORECASE)
_JOINS = dict.fromkeys("'’-", 25) | dict.fromkeys("#@$€£", 1)  # How far back `_BEFORE` can then reach.
_BEFORE = re.compile(r"(?:[^\W\d_]{1,24}['’-]|(?<!\w)[#@$€£])\Z")
_AFTER = re.compile(r"(?:-[^\W\d_]{1,24}\b){1,3}|%")
_PLAIN = re.compile(r"[\w#@,'’-]++(?: [\w#@,'’-]++)*+")  # As most phrases are: nothing to tidy.
_CLOSERS = dict(zip("([{<“«（【《「『", ")]}>”»）】》」』", strict=True)) | {'"': '"'}
_OPENERS = {closer: opener for opener, closer in _CLOSERS.items()}
_BRACKET = re.compile(f"[{re.escape(''.join({*_CLOSERS, *_OPENERS}))}]")


class Quotation(NamedTuple):
    phrase: str
    example: Example
    has_date: bool


def quote(text: str, start: int, end: int, cut: bool = False) -> str:
    """The words at `text[start:end]`, whole ("#tag", "l'avion", "e-mail"), on one line, brackets balanced."""
    text = blank_markup(text)
    reach = _JOINS.get(text[start - 1 : start])
    if reach and (before := _BEFORE.search(text, start - reach, start)):
        start = before.start()
    if text[end : end + 1] in "-%" and (after := _AFTER.match(text, end)):
        end = after.end()
    if not cut and end - start <= MAX_PHRASE_CHARACTERS and _PLAIN.fullmatch(text, start, end):
        return text[start:end]
    if end - start > 2 * MAX_PHRASE_CHARACTERS:
        end, cut = start + 2 * MAX_PHRASE_CHARACTERS, True
    phrase = _balanced(text, start, end) if _BRACKET.search(text, start, end) else text[start:end]
    phrase = " ".join((_LINK.sub(" ", phrase) if "." in phrase or "/" in phrase else phrase).split())
    return phrase[:MAX_PHRASE_CHARACTERS] + ("…" if cut or len(phrase) > MAX_PHRASE_CHARACTERS else "")


def _balanced(text: str, start: int, end: int) -> str:
    """A bracket takes in its partner if that is just outside the phrase, and is otherwise left out."""
    unmatched: list[int] = []
    for match in _BRACKET.finditer(text, start, end):
        if unmatched and _CLOSERS.get(text[unmatched[-1]]) == match[0]:
            unmatched.pop()
        else:
            unmatched.append(match.start())
    while unmatched and start and text[start - 1] == _OPENERS.get(text[unmatched[0]]):
        start, unmatched = start - 1, unmatched[1:]
    while unmatched and text[end : end + 1] == _CLOSERS.get(text[unmatched[-1]]):
        end, unmatched = end + 1, unmatched[:-1]
    edges = [start - 1, *unmatched, end]
    return " ".join(text[a + 1 : b] for a, b in pairwise(edges))


def example(document: Document, at: int) -> Example:
    """The document, or the part of a long one around offset `at`."""
    written, at = readable_entry(document, at)
    text = blank_markup(written)
    if text != written:
        text, at = " ".join(text.split()), len(" ".join(text[:at].split()))
    if len(text) <= MAX_EXAMPLE_CHARACTERS:
        return Example(short_id(document), text)
    start = max(0, min(at - MAX_EXAMPLE_CHARACTERS // 3, len(text) - MAX_EXAMPLE_CHARACTERS))
    end = start + MAX_EXAMPLE_CHARACTERS
    before, after = "…" if start > 0 else "", "…" if end < len(text) else ""
    return Example(short_id(document), before + text[start:end] + after)


def quote_stored(history: History, position: int, length: int) -> Quotation:
    """A phrase of any frame, and its document as an example."""
    number = int(history.store.holding(np.array(position)))
    document, at = history.store.document(number), position - history.store.starts.data[number]
    (text,) = phrase_texts([document])
    words = split([text])
    start, end = int(words.start[at]), int(words.end[at + min(length, MAX_PHRASE_WORDS) - 1])
    phrase = quote(text, start, end, length > MAX_PHRASE_WORDS)
    return Quotation(phrase, example(document, start), touches_date(text, start, end))


def stored_example(history: History, number: int, position: int) -> Example:
    """A stored document that has a phrase at this position. Only a long one is split to find the place."""
    document = history.store.document(number)
    if len(document.text) <= MAX_EXAMPLE_CHARACTERS:
        return example(document, 0)
    return quote_stored(history, position, 1).example


def one_line(text: str) -> str:
    """A template or a value, as part of a title."""
    line = " ".join(blank_markup(text[: 4 * MAX_PHRASE_CHARACTERS]).split())
    return line if len(line) <= MAX_PHRASE_CHARACTERS else line[:MAX_PHRASE_CHARACTERS] + "…"


def rounded(number: float) -> str:
    """To two digits, or to a whole number if that has more: "0.25", "36", "3,312"."""
    return f"{number:,.0f}" if abs(number) >= 10 else f"{number:.2g}"
