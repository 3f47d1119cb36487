"""From the bytes of one message or line to a record, and back.

Services and file commands share this module. Its errors never quote a record's content.
"""

import codecs
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from spanwatch import _json
from spanwatch._json import MAX_JSON_DEPTH, Members
from spanwatch.errors import BadRecord
from spanwatch.labeling.limits import MAX_LENGTH
from spanwatch.records import Document, Span, String, TrainingRecord, UnlabeledRecord
from spanwatch.times import check_time_format, format_time, parse_time

MAX_RECORD_BYTES = 16 * 2**20
_PLAIN_TIMES_FROM, _PLAIN_TIMES_TO = (
    1e8,
    1e10,
)  # 1973 to 2286. Any other number needs `parse_time` to judge it.

T = TypeVar("T")

_encode = msgspec.json.encode
_text = Decoder(str | None).decode
_symbols = Decoder(list[str] | None).decode
_spans = Decoder(list[Span] | None, strict=False).decode  # pandas writes an offset as 8.0.
_flag = Decoder(bool | None).decode
_time = Decoder(str | int | float | None).decode
_stream = Decoder(str | int | None).decode
_anything = Decoder().decode


class Fields(msgspec.Struct, frozen=True):
    """Where a record keeps its parts. A dotted name reaches into nested objects.

    With `raw`, the whole message is the text. Training records are JSON in any case.
    """

    text: str = "text"
    id: str = "id"
    time: str = "time"
    stream: str = "stream"
    raw: bool = False
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.time_format:
            check_time_format(self.time_format)


STANDARD = Fields()


class Parser:
    """Reads records, or raises BadRecord.

    `adds_fields` says that labeling will add `fields` and `template`, so a record's own must make way.
    Without `keep_text`, an unlabeled record's body holds neither its text nor earlier labels of it.
    """

    def __init__(
        self,
        fields: Fields = STANDARD,
        *,
        adds_fields: bool = False,
        keep_text: bool = True,
        max_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self.fields = fields
        self._keep_text = keep_text
        self._max_bytes = max_bytes
        self._added = ("spans", "snapshot", *(("fields", "template") if adds_fields else ()))
        self._ordinary = None
        if keep_text and not fields.raw:
            self._ordinary = _ordinary_decoder(fields.text, self._added)
        self._ordinary_document = _ordinary_document_decoder(fields)

    def training(self, value: bytes | None) -> TrainingRecord:
        record = _json.members(self._checked(value))
        # Readers of labeled files, and classifiers of raw messages, write `text` whatever the settings are.
        name = self.fields.text if _json.find(record, self.fields.text) is not None else "text"
        string = _string(record, name, self.fields.text)
        spans = _field(record, "spans", _spans)
        if spans is None:
            message = 'the record has no `spans`; write "spans": [] to teach that a text holds none'
            raise BadRecord("missing_spans", message)
        retract = _field(record, "retract", _flag)
        return TrainingRecord(string, spans, _field(record, self.fields.id, _anything), bool(retract))

    def unlabeled(self, value: bytes | None) -> UnlabeledRecord:
        value = self._checked(value)
        if self._ordinary is not None:
            if len(value) > 2 * MAX_JSON_DEPTH:
                _json.check_depth(value)
            try:
                found = self._ordinary(value)
            except (msgspec.DecodeError, RecursionError):
                pass
            else:
                string = found.symbols if found.text is None else found.text
                body = _with_input_spans(value) if found.spans else value
                if string is not None and body and len(string) <= MAX_LENGTH:
                    return UnlabeledRecord(string, _one_line(body))
        return self._any_unlabeled(value)

    def document(self, value: bytes | None, fallback_time: float | None = None) -> Document:
        value = self._checked(value)
        if self._ordinary_document is not None:
            if len(value) > 2 * MAX_JSON_DEPTH:
                _json.check_depth(value)
            try:
                found = self._ordinary_document(value)
            except (msgspec.DecodeError, RecursionError):
                pass
            else:
                time = found.time.timestamp() if isinstance(found.time, datetime) else found.time
                if _PLAIN_TIMES_FROM < time < _PLAIN_TIMES_TO:
                    return Document(found.text, float(time), found.id, found.stream.strip() or None)
        return self._any_document(value, fallback_time)

    def _any_document(self, value: bytes, fallback_time: float | None) -> Document:
        fields = self.fields
        record = {"text": Raw(_encode(_whole(value)))} if fields.raw else _json.members(value)
        text = _field(record, "text" if fields.raw else fields.text, _text)
        if text is None:
            raise missing_text(fields.text)
        when = _field(record, fields.time, _time)
        time = fallback_time if when is None or when == "" else parse_time(when, fields.time_format)
        if time is None:
            message = f"the record has no `{fields.time}`; name the field that holds it with --time-field"
            raise BadRecord("missing_time", f"`{fields.time}` is empty" if when == "" else message)
        stream = _field(record, fields.stream, _stream)
        stream = None if stream is None else str(stream).strip() or None
        return Document(text, time, _field(record, fields.id, _anything), stream)

    def _checked(self, value: bytes | None) -> bytes:
        if value is None:
            raise BadRecord("tombstone", "the message has no value (a tombstone)")
        if len(value) > self._max_bytes:
            raise too_large(self._max_bytes)
        if not value.isascii():
            _json.utf8(value)
            return value.removeprefix(codecs.BOM_UTF8)
        return value

    def _any_unlabeled(self, value: bytes) -> UnlabeledRecord:
        if self.fields.raw:
            text = _within_length(_whole(value))
            return UnlabeledRecord(text, _encode({"text": text} if self._keep_text else {"id": None}))
        record = _json.members(value)
        string = _string(record, self.fields.text, self.fields.text)
        if not self._keep_text:
            record = _json.without(record, self.fields.text if isinstance(string, str) else "symbols")
            value = _encode({k: v for k, v in record.items() if k not in self._added} or {"id": None})
        elif not record.keys().isdisjoint(self._added):
            value = _encode({_spare(k, record) if k in self._added else k: v for k, v in record.items()})
        return UnlabeledRecord(string, _one_line(value))


def encode(record: TrainingRecord | UnlabeledRecord | Document, fields: Fields = STANDARD) -> bytes:
    """The message from which `Parser(fields)` reads this record."""
    if isinstance(record, Document):
        if fields.raw:
            return record.text.encode()
        parts = {
            fields.id: record.id,
            fields.time: format_time(record.time),
            fields.text: record.text,
            fields.stream: record.stream,
        }
        return _encode({name: part for name, part in parts.items() if part is not None})
    name = fields.text if isinstance(record.string, str) else "symbols"
    if isinstance(record, TrainingRecord):
        parts = {fields.id: record.id, name: record.string, "spans": record.spans}
        parts["retract"] = record.retract or None
        return _encode({name: part for name, part in parts.items() if part is not None})
    if fields.raw and isinstance(record.string, str):
        return record.string.encode()
    body = _json.members(record.body)
    found = _json.find(body, name)
    if found is not None and _anything(found) == record.string:
        return record.body
    return _encode({_spare(k, body) if k == name else k: v for k, v in body.items()} | {name: record.string})


def too_large(max_bytes: int = MAX_RECORD_BYTES) -> BadRecord:
    return BadRecord("too_large", f"the record is over the limit of {max_bytes:,} bytes; split it")


def _ordinary_decoder(text: str, added: tuple[str, ...]) -> Callable[[bytes], Any] | None:
    """A shortcut for records that need no rebuilding. It fails on all others, and judges none."""
    if not text.isidentifier() or text in (*added, "symbols", "input_spans"):
        return None
    layout: list[Any] = [("text", str | None, None), ("symbols", list[str] | None, None)]
    layout += [("spans", Raw, Raw())]
    layout += [(name, _Refused, None) for name in (*added, "input_spans") if name != "spans"]
    return Decoder(msgspec.defstruct("Ordinary", layout, rename={"text": text}, gc=False)).decode


def _ordinary_document_decoder(fields: Fields) -> Callable[[bytes], Any] | None:
    """The same for documents: flat fields, and a time in RFC 3339 or in seconds."""
    names = {"text": fields.text, "time": fields.time, "id": fields.id, "stream": fields.stream}
    if fields.raw or fields.time_format or len(set(filter(str.isidentifier, names.values()))) < len(names):
        return None
    layout: list[Any] = [("text", str), ("time", Annotated[datetime, msgspec.Meta(tz=True)] | float)]
    layout += [("id", Any, None), ("stream", str, "")]
    return Decoder(msgspec.defstruct("OrdinaryDocument", layout, rename=names, gc=False)).decode


def _with_input_spans(value: bytes) -> bytes | None:
    """Renames the key `spans` in place, if one stretch of bytes alone can be that key."""
    parts = value.split(b'"spans"')
    if len(parts) != 2 or (92 in value and (b"\\u006" in value or b"\\u007" in value)):
        return None
    return b'"input_spans"'.join(parts)


class _Refused:
    """No JSON value is one of these."""


def _field(record: Members, name: str, decode: Callable[[Raw], T]) -> T | None:
    raw = _json.find(record, name)
    try:
        return None if raw is None else decode(raw)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        problem = problem[0].lower() + problem[1:].replace(" | null", "")
        raise BadRecord("wrong_type", f"`{name}{place.rstrip('`')}`: {problem}") from None


def _string(record: Members, name: str, asked: str) -> String:
    text = _field(record, name, _text)
    string = _field(record, "symbols", _symbols) if text is None else text
    if string is None:
        raise missing_text(asked)
    return _within_length(string)


def _within_length(string: String) -> String:
    if len(string) > MAX_LENGTH:
        unit = "characters" if isinstance(string, str) else "symbols"
        raise BadRecord("too_large", f"the record is over the limit of {MAX_LENGTH:,} {unit}; split it")
    return string


def missing_text(name: str) -> BadRecord:
    message = f"`{name}` is missing or null; if another field holds the text, name it with --text-field"
    return BadRecord("missing_text", message)


def _whole(value: bytes) -> str:
    _json.check_unframed(value)
    return value.decode()


def _spare(name: str, record: Members) -> str:
    while name in record:
        name = f"input_{name}"
    return name


def _one_line(value: bytes) -> bytes:
    """In valid JSON a line break can only be white space."""
    if 10 in value or 13 in value:
        value = value.translate(None, b"\r\n")
    return value.strip()
