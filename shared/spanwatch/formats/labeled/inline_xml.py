"""Inline XML, as usaddress and AnyStyle write it: the root's children are records, and theirs are spans."""

import re
from collections.abc import Iterator
from itertools import chain
from xml.parsers import expat

from spanwatch.errors import setting
from spanwatch.formats.items import BadLine, Item, Items, Request, grouped
from spanwatch.formats.labeled.offsets import ordered
from spanwatch.formats.stream import Source
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large
from spanwatch.records import Span

_MAX_ELEMENTS = MAX_LENGTH // 10
_SPACES = re.compile(r"([ \t\n]+)")


def read(source: Source, request: Request) -> Iterator[Items]:
    return grouped(_Reader(source, request).items())


class _Record:
    """Builds a text and its spans. A line break with its indent is one space; the ends are trimmed."""

    def __init__(self, tag: str, line: int, id: str | None) -> None:
        self.tag, self.line, self.id = tag, line, id
        self.parts: list[str] = []
        self.spans: list[Span] = []
        self.open: list[Span] = []
        self.elements = 0
        self._length = 0
        self._gap = ""  # White space is held back until text follows, so no span starts or ends with it.
        self._unplaced: list[Span] = []  # The open spans that have no text yet.

    def separate(self) -> None:
        self._gap = self._gap or " "

    def add(self, data: str) -> None:
        core = data.strip(" \t\n")
        if not core:
            self._gap += data
            return
        before, _, after = data.partition(core)
        gap = self._gap + before if self.parts else ""
        if "\n" in gap or "\n" in core:
            gap, core = _unwrapped(gap), _unwrapped(core)
        start = self._length + len(gap)
        while self._unplaced:
            self._unplaced.pop().start = start
        self.parts += gap, core
        self._gap, self._length = after, start + len(core)

    def begin(self, label: str) -> None:
        span = Span(0, 0, label)
        self.spans.append(span)
        self.open.append(span)
        self._unplaced.append(span)

    def end(self) -> None:
        self.open.pop().end = self._length
        if self._unplaced:  # An empty element labels nothing.
            self._unplaced.pop()
            self.spans.pop()


class _Reader:
    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._request = source, request
        self._root = ""
        self._record: _Record | None = None
        self._data: list[str] = []
        self._done: list[Item] = []
        self._parser = parser = expat.ParserCreate("utf-8" if source.encoding else None)
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._data.append
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def items(self) -> Iterator[Item]:
        pending_bytes = 0
        for chunk in chain(self._source.chunks(), [None]):
            try:
                self._parser.Parse(chunk or b"", chunk is None)
            except expat.ExpatError as error:
                yield from self._done
                raise self._source.bad(
                    error.lineno, f"not valid XML: {expat.ErrorString(error.code)}"
                ) from None
            except BadLine:
                yield from self._done
                raise
            except (LookupError, ValueError):
                raise self._source.bad(
                    1, f"the XML declares an unusual encoding; give {setting('encoding')}"
                ) from None
            pending_bytes = 0 if self._done else pending_bytes + len(chunk or b"")
            if pending_bytes > MAX_RECORD_BYTES:
                raise self._source.bad(self._parser.CurrentLineNumber, too_large())
            yield from self._done
            self._done.clear()

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._data:
            self._flush()
        named = attributes and {name.lower(): value for name, value in attributes.items()}
        if self._record:
            self._record.elements += 1
            if self._record.elements > _MAX_ELEMENTS:
                raise self._source.bad(
                    self._record.line, f"the record is over the limit of {_MAX_ELEMENTS:,} elements"
                )
            if self._root == "dataset" and self._record.tag == "sequence":  # AnyStyle implies the spaces.
                self._record.separate()
            self._record.begin(named.get("label") or named.get("type") or tag)
        elif self._root:
            self._record = _Record(tag, self._parser.CurrentLineNumber, named.get("id"))
        else:
            self._root = tag

    def _end(self, tag: str) -> None:
        if self._data:
            self._flush()
        record = self._record
        if record and record.open:
            record.end()
        elif record:
            text = "".join(record.parts)
            # usaddress and its relatives, whose roots are named so, tag each word of a span separately.
            spans = _joined(text, record.spans) if self._root.endswith("Collection") else record.spans
            if text:
                self._done.append((record.line, self._request.labeled(text, ordered(spans), record.id)))
            self._record = None

    def _flush(self) -> None:
        data = "".join(self._data)
        self._data.clear()
        if self._record:
            self._record.add(data)
        elif data.strip():
            problem = "text stands outside any record; the root element should hold one element per record"
            raise self._source.bad(self._parser.CurrentLineNumber, problem)

    def _refuse_entity(self, *declaration: object) -> None:
        raise self._source.bad(self._parser.CurrentLineNumber, "XML entities of a DTD are not supported")


def _unwrapped(text: str) -> str:
    return _SPACES.sub(lambda gap: " " if "\n" in gap[0] else gap[0], text)


def _joined(text: str, spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].label == span.label and text[joined[-1].end : span.start].isspace():
            joined[-1].end = span.end
        else:
            joined.append(span)
    return joined
