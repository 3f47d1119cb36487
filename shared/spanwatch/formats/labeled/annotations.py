"""Training records from JSON or from a table's rows, whichever way they hold their annotations."""

import ast
import codecs
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from spanwatch.errors import BadRecord
from spanwatch.formats.items import LeftOut, each_or_reason, malformed
from spanwatch.formats.labeled import exports, token_tags
from spanwatch.formats.labeled.markers import unmark
from spanwatch.formats.labeled.offsets import ordered
from spanwatch.parsing import Fields
from spanwatch.parsing.codecs import Row
from spanwatch.parsing.parser import MAX_RECORD_BYTES, Parsed, Parser, missing_text
from spanwatch.records import Span, TrainingRecord

_SPANS = list[Span]
_decode_spans = msgspec.json.Decoder(_SPANS).decode
_SPECIAL_COLUMNS = frozenset(["answer", "retract", "symbols"])
_LIST_CELL = re.compile(r"""\s*\[\s*[\]\[({'"\d]""")
_OFFSETS_CELL = re.compile(r"\s*\[\s*(?:[\[(]\s*\d|\{)")
_NUMPY_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d++""")
_NUMPY_ARRAY = re.compile(rf"\s*\[\s*+(?:(?:{_NUMPY_ITEM.pattern})\s*+)++\]\s*")
_NUMPY_STRINGS = re.compile(r"""\[(['"]).*?\1\s+['"]""")  # With no commas, Python would join them.
_MAX_LITERAL_LENGTH = 200_000  # Python's parser takes a kilobyte of memory for each item.


class Annotations:
    """Reads the labeled records of one file or table.

    `tool` is one of `exports.TOOLS`; by default each record shows its own. `tag_names` name numbered tags.
    """

    def __init__(self, fields: Fields, tool: str | None = None, tag_names: Sequence[str] = ()) -> None:
        self._fields, self._tool, self._tag_names = fields, tool, tag_names
        self._parser = Parser(fields)
        self._has_spans = False
        self._why_doubted: str | None = None

    def parse(self, values: Sequence[Any]) -> Parsed[TrainingRecord]:
        parsed = self._as_they_are(values) or self._parser.training_batch(
            each_or_reason(self._convert, values)
        )
        self._has_spans = self._has_spans or any(record.spans or record.retract for record in parsed.records)
        return parsed

    def doubt(self) -> str | None:
        """After the last record: why the input may hold annotations, if none was found in it."""
        return None if self._has_spans else self._why_doubted

    def _as_they_are(self, values: Sequence[Any]) -> Parsed[TrainingRecord] | None:
        """A batch of our own JSON needs no converting, unless the text of a span contradicts its offsets."""
        first = values[0] if values else None
        if self._tool or not isinstance(first, bytes) or b'"spans"' not in first or b'"answer"' in first:
            return None
        parsed = self._parser.training_batch(values, self._convert)
        for record in parsed.records:
            for span in record.spans:
                if span.text and span.text != record.string[span.start : span.end]:
                    return None
        return parsed

    def _convert(self, value: Any) -> Any:
        if isinstance(value, dict):
            return self._from_row(value)
        if not isinstance(value, bytes) or len(value) > MAX_RECORD_BYTES:
            return value
        try:
            record = msgspec.json.decode(value.removeprefix(codecs.BOM_UTF8))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return value  # The parser says what is wrong with it.
        if isinstance(record, list) and list(map(type, record)) == [str, dict]:  # spaCy's training data.
            record = {self._fields.text: record[0], **record[1]}
        if not isinstance(record, dict):
            return value
        tool = self._tool or exports.recognize(record) or ("presidio" if _has_foreign_spans(record) else None)
        return self._annotated(record, tool) or value

    def _annotated(self, record: Row, tool: str | None) -> TrainingRecord | None:
        if tool is None and "spans" not in record and (keys := token_tags.keys_of(record)):
            return self._record(record, *token_tags.text_and_spans(record, keys, self._tag_names))
        if tool is None:
            return None
        text, spans = exports.text_and_spans(record, self._fields, tool)
        if not spans and tool == "label-studio":
            self._why_doubted = "no task has a region of Labels or Taxonomy"
        if not spans and tool == "doccano":
            exports.check_annotated_in_doccano(record)
        return self._record(record, text, spans)

    def _record(self, record: Row, text: str, spans: list[Span]) -> TrainingRecord:
        retract = record.get("retract") or False
        if not isinstance(retract, bool):
            raise BadRecord("wrong_type", "`retract` must be true or false")
        return TrainingRecord(text, spans, record.get(self._fields.id), retract)

    def _plain_row(self, cells: Row) -> TrainingRecord | None:
        """A row with our own `spans` and nothing to realign, which this reads twice as fast."""
        text, cell = cells.get(self._fields.text), cells.get("spans")
        if self._tool or cell is None or type(text) is not str or not _SPECIAL_COLUMNS.isdisjoint(cells):
            return None
        try:
            spans = _decode_spans(cell) if type(cell) is str else msgspec.convert(cell, _SPANS)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        if not text.isascii() or "\n" in text or any(span.text for span in spans):
            return None
        return TrainingRecord(text, ordered(spans), cells.get(self._fields.id))

    def _from_row(self, cells: Row) -> TrainingRecord | Row:
        """Annotations are in a column, as in JSON, or else marked in the text."""
        fields = self._fields
        if record := self._plain_row(cells):
            return record
        row = {name: cell if name == fields.text else _decoded(cell) for name, cell in cells.items()}
        if "retract" in row:
            row["retract"] = _flag(row["retract"])
        if "spans" in row and not isinstance(spans := row["spans"], list):
            if spans is None or not str(spans).strip():
                raise LeftOut("its `spans` cell is empty; write [] to teach that a text holds none")
            raise malformed('the `spans` cell is not JSON such as [{"start": 0, "end": 4, "label": "place"}]')
        if "spans" in row and ("snapshot" in row or row.get("symbols") is not None):
            return row
        tool = self._tool or exports.recognize(row) or ("presidio" if "spans" in row else None)
        if record := self._annotated(row, tool):
            return record
        exports.check_no_annotations(row)
        if not isinstance(row.get(fields.text), str):
            raise missing_text(fields.text)
        text, spans = unmark(row[fields.text])
        if not spans:
            _check_unread_cells(row, fields.text)
        others = (
            [name for name in row if name not in (fields.text, fields.id, "retract")] if not spans else []
        )
        if others and not self._why_doubted:
            self._why_doubted = (
                f"no text has markers, and none of the columns {', '.join(map(repr, others[:10]))} holds "
                "spans in a known form; put them in a column `spans`, with [] for a text that has none"
            )
        return self._record(row, text, spans)


def _check_unread_cells(row: Row, text_field: str) -> None:
    """A row with no markers teaches that it has no span, unless its annotations are damaged or not made."""
    for name, cell in row.items():
        if name != text_field and isinstance(cell, str) and _OFFSETS_CELL.match(cell):
            raise malformed(f"the `{name[:40]}` cell starts like a list of spans, but is not JSON")
    for name in (*exports.LIST_KEYS, *token_tags.TAG_KEYS):
        if name in row and name != text_field and (row[name] is None or not str(row[name]).strip()):
            raise LeftOut(f"its `{name}` cell is empty, so it may not be annotated")


def _has_foreign_spans(record: Row) -> bool:
    """Whether `spans` has another tool's keys, or quotes to check. Those of a labeled record may be stale."""
    spans = record.get("spans")
    if not isinstance(spans, list) or "snapshot" in record or "symbols" in record:
        return False
    return "full_text" in record or any(
        isinstance(span, list) or (isinstance(span, dict) and ("text" in span or "entity_type" in span))
        for span in spans
    )


def _decoded(cell: Any) -> Any:
    """A list that a cell spells in JSON or, as pandas writes it, as Python or numpy does. Else the cell."""
    if not isinstance(cell, str) or not _LIST_CELL.match(cell):
        return cell
    try:
        return msgspec.json.decode(cell)
    except (msgspec.DecodeError, RecursionError):
        if len(cell) > _MAX_LITERAL_LENGTH:
            return cell
    literal = cell.strip()
    if _NUMPY_ARRAY.fullmatch(cell):
        literal = f"[{','.join(_NUMPY_ITEM.findall(cell))}]"
    elif _NUMPY_STRINGS.match(cell):
        return cell
    try:
        return ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell


def _flag(cell: Any) -> bool:
    try:
        return bool(msgspec.convert(str(cell or "").strip() or None, bool | None, strict=False))
    except msgspec.ValidationError:
        raise malformed("the `retract` cell must be true, false or empty") from None
