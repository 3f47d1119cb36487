"""From the bytes of one message or line to a record, and back.

Services and file commands share this module. Its errors never quote a record's content.
"""

import codecs
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from spanwatch.errors import BadRecord
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing import STANDARD, Fields, json_object
from spanwatch.parsing.batch_decoder import Shortcuts
from spanwatch.parsing.document_details import add_details, details_of
from spanwatch.parsing.json_object import Members
from spanwatch.parsing.times import format_time, parse_time
from spanwatch.records import Document, Span, String, TrainingRecord, UnlabeledBatch, UnlabeledRecord

MAX_RECORD_BYTES = 16 * 2**20
# The fields that hold a string or that labeling adds, also as an earlier labeling has renamed them.
_REDACTED_FIELD = re.compile("(input_)*(text|symbols|spans|fields|template|snapshot|retract)")

T = TypeVar("T")
Values = Sequence[bytes | BadRecord | None]
"""Messages. A file's reader gives the reason in place of one that it could not make."""

_encode = msgspec.json.encode
_text = Decoder(str | None).decode
_symbols = Decoder(list[str] | None).decode
_spans = Decoder(list[Span] | None, strict=False).decode  # pandas writes an offset as 8.0.
_flag = Decoder(bool | None).decode
_time = Decoder(str | int | float | None).decode
_stream = Decoder(str | int | None).decode
_anything = Decoder().decode


class Parsed(NamedTuple, Generic[T]):
    """The records of a batch, in order, and by index why each other message is not one."""

    records: Sequence[T]
    refused: dict[int, BadRecord]


class Parser:
    """Reads one record, or raises BadRecord. The batch methods give the same, several times faster.

    `adds_fields` says that labeling will add `fields` and `template`, so a record's own must make way.
    Without `keep_text`, an unlabeled record's body holds neither its text nor earlier labels of it.
    With `packed`, a batch of symbol lists may be `PackedSymbols`, which are quicker to label.
    """

    def __init__(
        self,
        fields: Fields = STANDARD,
        *,
        adds_fields: bool = False,
        keep_text: bool = True,
        packed: bool = False,
        max_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self.fields = fields
        self._keep_text = keep_text
        self._max_bytes = max_bytes
        self._added = ("spans", "snapshot", "retract", *(("fields", "template") if adds_fields else ()))
        self._packed = packed and not adds_fields  # Those are made from the lists.
        self._shortcuts = Shortcuts(fields, self._added, keep_text, max_bytes)

    def training_batch(
        self, values: Values, convert: Callable[[Any], bytes] = lambda value: value
    ) -> Parsed[TrainingRecord]:
        """`convert` first gets each message that is not plainly a training record."""
        records = self._shortcuts.training(values)
        refused = fill_gaps(records, values, lambda index: self.training(convert(values[index])))
        return Parsed(accepted(records, refused), refused)

    def unlabeled_batch(self, values: Values) -> Parsed[UnlabeledRecord]:
        strings, bodies = self._shortcuts.unlabeled(values, self._packed)

        def body(index: int) -> bytes:
            record = self.unlabeled(values[index])  # type: ignore[arg-type]
            strings[index] = record.string
            return record.body

        refused = fill_gaps(bodies, values, body)
        return Parsed(UnlabeledBatch(accepted(strings, refused), accepted(bodies, refused)), refused)

    def document_batch(
        self, values: Values, fallback_time: Callable[[int], float | None] = lambda index: None
    ) -> Parsed[Document]:
        """`fallback_time` gives, by index, the time for a document that has none."""
        records = self._shortcuts.documents(values)
        refused = fill_gaps(records, values, lambda i: self.document(values[i], fallback_time(i)))  # type: ignore[arg-type]
        return Parsed(accepted(records, refused), refused)

    def training(self, value: bytes | None) -> TrainingRecord:
        record = json_object.members(self._checked(value))
        # Readers of labeled files, and classifiers of raw messages, write `text` whatever the settings are.
        name = self.fields.text if json_object.find(record, self.fields.text) is not None else "text"
        string = _string(record, name, self.fields.text)
        spans = _field(record, "spans", _spans)
        if spans is None:
            message = 'the record has no `spans`; write "spans": [] to teach that a text holds none'
            raise BadRecord("missing_spans", message)
        quoted = [span.text for span in spans if span.text] if "snapshot" in record else []
        if quoted and isinstance(string, str) and not any(text in string for text in quoted):
            message = (
                f"no span's `text` occurs in `{name}`; name the field that was labeled with --text-field"
            )
            raise BadRecord("missing_text", message)
        retract = _field(record, "retract", _flag)
        return TrainingRecord(string, spans, _field(record, self.fields.id, _anything), bool(retract))

    def unlabeled(self, value: bytes | None) -> UnlabeledRecord:
        value = self._checked(value)
        if self.fields.raw:
            text = _within_length(_whole(value))
            return UnlabeledRecord(text, _encode({"text": text} if self._keep_text else {"id": None}))
        record = json_object.members(value)
        string = _string(record, self.fields.text, self.fields.text)
        if not self._keep_text:
            record = json_object.without(record, self.fields.text)
            value = _encode(
                {k: v for k, v in record.items() if not _REDACTED_FIELD.fullmatch(k)} or {"id": None}
            )
        elif not record.keys().isdisjoint(self._added):
            value = _encode({_spare(k, record) if k in self._added else k: v for k, v in record.items()})
        return UnlabeledRecord(string, json_object.one_line(value))

    def document(self, value: bytes | None, fallback_time: float | None = None) -> Document:
        value, fields = self._checked(value), self.fields
        record = {"text": Raw(_encode(_whole(value)))} if fields.raw else json_object.members(value)
        text = _field(record, "text" if fields.raw else fields.text, _text)
        if text is None:
            raise missing_text(fields.text)
        when = _field(record, fields.time, _time)
        time = (
            fallback_time
            if when is None or when == ""
            else parse_time(when, fields.time_format, fields.timezone)
        )
        if time is None:
            message = f"the record has no `{fields.time}`; name the field that holds it with --time-field"
            raise BadRecord("missing_time", f"`{fields.time}` is empty" if when == "" else message)
        stream = _field(record, fields.stream, _stream)
        stream = None if stream is None else str(stream).strip() or None
        document = Document(text, time, _field(record, fields.id, _anything), stream)
        return add_details(document, partial(_optional, record), fields)

    def _checked(self, value: bytes | None) -> bytes:
        if value is None:
            raise BadRecord("tombstone", "the message has no value (a tombstone)")
        if len(value) > self._max_bytes:
            raise too_large(self._max_bytes)
        if not value.isascii():
            json_object.utf8(value)
            return value.removeprefix(codecs.BOM_UTF8)
        return value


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
        parts |= {name: part for name, part in details_of(record, fields).items() if name not in parts}
        return _encode({name: part for name, part in parts.items() if part is not None})
    name = fields.text if isinstance(record.string, str) else "symbols"
    if isinstance(record, TrainingRecord):
        parts = {fields.id: record.id, name: record.string, "spans": record.spans}
        parts["retract"] = record.retract or None
        return _encode({name: part for name, part in parts.items() if part is not None})
    if fields.raw and isinstance(record.string, str):
        return record.string.encode()
    body = json_object.members(record.body)
    found = json_object.find(body, name)
    if found is not None and _anything(found) == record.string:
        return record.body
    return _encode({_spare(k, body) if k == name else k: v for k, v in body.items()} | {name: record.string})


def too_large(max_bytes: int = MAX_RECORD_BYTES) -> BadRecord:
    return BadRecord("too_large", f"the record is over the limit of {max_bytes:,} bytes; split it")


def fill_gaps(made: list[Any], values: Values, make: Callable[[int], Any]) -> dict[int, BadRecord]:
    """Puts `make(index)` wherever `made` has None. Returns, by index, why that could not be done."""
    refused = {}
    for index in [index for index, each in enumerate(made) if each is None] if not all(made) else ():
        if isinstance(value := values[index], BadRecord):
            refused[index] = value
            continue
        try:
            made[index] = make(index)
        except BadRecord as error:
            error.__context__ = error.__traceback__ = None  # Their frames would keep the batch in memory.
            refused[index] = error
    return refused


def accepted(items: Sequence[T], refused: dict[int, BadRecord]) -> Sequence[T]:
    """Of one item for each message, those of the records."""
    return [item for index, item in enumerate(items) if index not in refused] if refused else items


def _field(record: Members, name: str, decode: Callable[[Raw], T]) -> T | None:
    raw = json_object.find(record, name)
    try:
        return None if raw is None else decode(raw)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        problem = problem[0].lower() + problem[1:].replace(" | null", "")
        raise BadRecord("wrong_type", f"`{name}{place.rstrip('`')}`: {problem}") from None


def _optional(record: Members, name: str) -> Any:
    """A field's value; None if it is absent, or is a number too large to hold."""
    try:
        return _field(record, name, _anything)
    except BadRecord:
        return None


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
    json_object.check_unframed(value)
    return value.decode()


def _spare(name: str, record: Members) -> str:
    while name in record:
        name = f"input_{name}"
    return name
