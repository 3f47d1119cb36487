"""A table of log entries, parsed."""

from datetime import datetime
from operator import attrgetter
from typing import Any, TypedDict

import msgspec
import narwhals as nw

from spanwatch.log_templates import LogParser
from spanwatch.parsing.data_frames import as_frame, table_strings
from spanwatch.tables.building import TIME, build_table

_SPAN = nw.Struct({"start": nw.Int64(), "end": nw.Int64(), "label": nw.String(), "text": nw.String()})
_TYPES = {
    "time": TIME,
    **dict.fromkeys(["level", "stream", "template_id", "template"], nw.String()),
    "spans": nw.List(_SPAN),
}


class _Span(TypedDict):
    start: int
    end: int
    label: str
    text: str


class _Entry(msgspec.Struct, gc=False):
    time: datetime | None = None
    level: str | None = None
    stream: str | None = None
    template_id: str | None = None
    template: str | None = None
    spans: list[_Span] = []


def parse_logs(table: Any, parser: LogParser | None = None, *, text_field: str = "text") -> Any:
    """For each row, its `time`, `level`, `stream`, `template_id`, `template` and `spans`; nulls for a null.

    By default the templates are first learned from all rows, so that no row has one that was merged later.
    A `parser` is used as it is, and goes on learning unless it is frozen.
    """
    frame = as_frame(table, text_field)
    texts = table_strings(frame, text_field)
    return build_table(frame, log_columns(texts, parser or learned_from(texts)), _TYPES, same_rows=True)


def learned_from(texts: list[str]) -> LogParser:
    """A frozen parser with the templates of these entries."""
    parser = LogParser()
    parser.parse_json([text for text in texts if text])
    return LogParser.from_bytes(parser.to_bytes(), frozen=True)


def log_columns(texts: list[str], parser: LogParser) -> dict[str, list[Any]]:
    parser.start_log(in_order=False)
    lines = parser.parse_json([text for text in texts if text])
    parsed, empty = iter(msgspec.json.Decoder(_Entry).decode_lines(lines)), _Entry()
    entries = [next(parsed) if text else empty for text in texts]
    return {name: list(map(attrgetter(name), entries)) for name in _TYPES}
