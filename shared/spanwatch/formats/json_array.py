"""JSON that is not one record a line: an array of records, or indented records one after another."""

import codecs
import json
import re
from collections.abc import Iterator

from spanwatch.formats.items import Item, Items, Request, grouped
from spanwatch.formats.stream import Source
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_scan = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len, strict=False).raw_decode


def read(source: Source, request: Request) -> Iterator[Items]:
    return grouped(_items(source, json.dumps(request.fields.text).encode()))


def _items(source: Source, text_key: bytes) -> Iterator[Item]:
    window = _Window(source)
    while first := window.peek():
        for line, value in _elements(window) if first == "[" else [window.value()]:
            yield line, b"{%b:%b}" % (text_key, value) if value.startswith(b'"') else value


def _elements(window: "_Window") -> Iterator[tuple[int, bytes]]:
    window.step()
    while (following := window.peek()) != "]":
        if not following:
            raise window.source.bad(window.line, "the file ends inside its JSON array; it was cut short")
        yield window.value()
        if window.peek() == ",":
            window.step()
        elif window.peek() not in ("]", ""):
            raise window.source.bad(window.line, "not valid JSON: expecting a comma between records")
    window.step()


class _Window:
    """The part of the input that holds the next value. It finds the value's end; the parser judges it."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.line = 1
        self._texts = codecs.iterdecode(source.chunks(), "utf-8", "surrogateescape")
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def step(self) -> None:
        self._at += 1

    def value(self) -> tuple[int, bytes]:
        while True:
            try:
                end = _scan(self._text, self._at)[1]
                break
            except RecursionError:
                raise self.source.bad(self.line, "the JSON nests too deeply") from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut and len(self._text) - self._at > MAX_RECORD_BYTES:
                    raise self.source.bad(self.line, too_large()) from None
                if not (cut and self._grow()):
                    line = self.line + self._text.count("\n", self._at, error.pos)
                    problem = error.msg.lower().removesuffix(" at").removesuffix(" starting")
                    raise self.source.bad(line, f"not valid JSON: {problem}") from None
        found = self.line, self._text[self._at : end].encode("utf-8", "surrogateescape")
        self._move(end)
        return found

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        """At least doubles what is unread, so that scanning a long value again costs linear time."""
        parts = [self._text[self._at :]]
        added = 0
        for text in self._texts:
            parts.append(text)
            added += len(text)
            if added >= len(parts[0]):
                break
        if added:
            self._text, self._at = "".join(parts), 0
        return added > 0
