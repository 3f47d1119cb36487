"""The one validator: from JSON or a row to a record, and from a record back to a message.

Services, file readers and tables share this module. Its errors never quote a record's content.
"""

import codecs
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from spanwatch.errors import BadRecord, setting
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing import STANDARD, Fields, json_object
from spanwatch.parsing.batch_decoder import BatchDecoder
from spanwatch.parsing.codecs import Value
from spanwatch.parsing.document_details import add_details, details_of
from spanwatch.parsing.json_object import Members
from spanwatch.parsing.times import TimeReader, format_time
from spanwatch.records import Document, Span, TrainingRecord, UnlabeledBatch, UnlabeledRecord
from spanwatch.text import String

MAX_RECORD_BYTES = 16 * 2**20
# The fields that hold a string or that labeling adds, also as an earlier labeling has renamed them.
_REDACTED_FIELD = re.compile("(input_)*(text|symbols|spans|fields|template|snapshot|retract)")
_LOG_FIELDS = frozenset({"log", "msg", "level", "severity", "MESSAGE"})

T = TypeVar("T")
Values = Sequence[Value]


class _FieldType:
    """Checks a field's value, be it JSON or Python's, against one type."""

    def __init__(self, annotation: Any, strict: bool = True) -> None:
        self._decode = msgspec.json.Decoder(annotation, strict=strict).decode
        self._convert = partial(msgspec.convert, type=annotation, strict=strict)

    def checked(self, value: Any) -> Any:
        return self._decode(value) if isinstance(value, Raw) else self._convert(value)


_TEXT = _FieldType(str | None)
_SYMBOLS = _FieldType(list[str] | None)
_SPANS = _FieldType(list[Span] | None, strict=False)  # pandas writes an offset as 8.0.
_FLAG = _FieldType(bool | None)
_STREAM = _FieldType(str | int | None)
_ANY = _FieldType(Any)


class Parsed(NamedTuple, Generic[T]):
    """The records of a batch, in order, and by index why each other message is not one."""

    records: Sequence[T]
    refused: dict[int, BadRecord]


class Parser:
    """Reads one record, or raises BadRecord. The batch methods give the same, several times faster.

    `adds_fields` says that labeling will add `fields` and `template`, so a record's own must make way.
    Without `keep_text`, an unlabeled record's body holds neither its text nor earlier labels of it.
    Without `needs_text`, an unlabeled record may have no text, and its string is then empty.
    With `packed`, a batch of symbol lists may be `PackedSymbols`, which are quicker to label.
    `times` reads the times of one file. By default, as for messages, no date depends on another.
    """

    def __init__(
        self,
        fields: Fields = STANDARD,
        *,
        adds_fields: bool = False,
        keep_text: bool = True,
        needs_text: bool = True,
        packed: bool = False,
        max_bytes: int = MAX_RECORD_BYTES,
        times: TimeReader | None = None,
    ) -> None:
        self.fields = fields
        self._keep_text = keep_text
        self._needs_text = needs_text
        self._max_bytes = max_bytes
        self._added = ("spans", "snapshot", "retract", *(("fields", "template") if adds_fields else ()))
        self._packed = packed and not adds_fields  # Those are made from the lists.
        self._times = times or TimeReader(fields.time_format, fields.timezone, settles_order=False)
        self._fast = BatchDecoder(fields, self._added, keep_text, max_bytes)

    def training_batch(
        self, values: Sequence[Value | TrainingRecord], convert: Callable[[Any], Any] = lambda value: value
    ) -> Parsed[TrainingRecord]:
        """`convert` first gets each value that is not plainly a training record."""
        records = self._fast.training(values)
        refused = fill_gaps(records, values, lambda index: self.training(convert(values[index])))
        return Parsed(accepted(records, refused), refused)

    def unlabeled_batch(self, values: Values) -> Parsed[UnlabeledRecord]:
        strings, bodies = self._fast.unlabeled(values, self._packed)

        def body(index: int) -> bytes:
            record = self.unlabeled(values[index])
            strings[index] = record.string
            return record.body

        refused = fill_gaps(bodies, values, body)
        return Parsed(UnlabeledBatch(accepted(strings, refused), accepted(bodies, refused)), refused)

    def document_batch(
        self, values: Values, fallback_time: Callable[[int], float | None] = lambda index: None
    ) -> Parsed[Document]:
        """`fallback_time` gives, by index, the time for a document that has none."""
        records = self._fast.documents(values, self._times)
        refused = fill_gaps(records, values, lambda index: self.document(values[index], fallback_time(index)))
        return Parsed(accepted(records, refused), refused)

    def training(self, value: Value | TrainingRecord) -> TrainingRecord:
        if isinstance(value, TrainingRecord):
            _within_length(value.string)
            return value
        record = self.members(value)
        # Classifiers of raw messages write `text` whatever the settings are.
        name = self.fields.text if json_object.find(record, self.fields.text) is not None else "text"
        string = _string(record, name)
        if string is None:
            raise missing_text(self.fields.text)
        spans = _field(record, "spans", _SPANS)
        if spans is None:
            message = 'the record has no `spans`; write "spans": [] to teach that a text holds none'
            raise BadRecord("missing_spans", message)
        quoted = [span.text for span in spans if span.text] if "snapshot" in record else []
        if quoted and isinstance(string, str) and not any(text in string for text in quoted):
            hint = f"name the field that was labeled with {setting('text_field')}"
            raise BadRecord("missing_text", f"no span's `text` occurs in `{name}`; {hint}")
        retract = _field(record, "retract", _FLAG)
        return TrainingRecord(string, spans, _field(record, self.fields.id, _ANY), bool(retract))

    def unlabeled(self, value: Value) -> UnlabeledRecord:
        record, name = self.members(value), self.fields.input_text
        string = _string(record, name)
        if string is None:
            if self._needs_text:
                raise missing_text(name)
            string = ""
        if not self._keep_text:
            record = json_object.without(record, name)
            record = {k: v for k, v in record.items() if not _REDACTED_FIELD.fullmatch(k)} or {"id": None}
        elif not record.keys().isdisjoint(self._added):
            record = {_spare(key, record) if key in self._added else key: v for key, v in record.items()}
        elif isinstance(value, bytes):
            return UnlabeledRecord(string, json_object.one_line(value.removeprefix(codecs.BOM_UTF8)))
        return UnlabeledRecord(string, json_object.one_line(_encode(record)))

    def document(self, value: Value, fallback_time: float | None = None) -> Document:
        record, fields = self.members(value), self.fields
        text = _field(record, fields.input_text, _TEXT)
        if text is None:
            raise missing_text(fields.text, may_be_a_log=not _LOG_FIELDS.isdisjoint(record))
        when = _field(record, fields.time, _ANY)
        time = fallback_time if when is None or when == "" else self._times.read(when)
        if time is None:
            hint = f"name the field that holds it with {setting('time_field')}"
            if "template_id" in record:
                hint = "no time was found in this log entry"
            message = (
                f"`{fields.time}` is empty" if when == "" else f"the record has no `{fields.time}`; {hint}"
            )
            raise BadRecord("missing_time", message)
        stream = _field(record, fields.stream, _STREAM)
        stream = None if stream is None else str(stream).strip() or None
        document = Document(text, time, _field(record, fields.id, _ANY), stream)
        return add_details(document, partial(_optional, record), fields)

    def members(self, value: Value) -> Members:
        """The fields of a row, or of JSON that is sound and within the limits."""
        if isinstance(value, dict):
            return value
        if isinstance(value, BadRecord):
            raise value
        if value is None:
            raise BadRecord("tombstone", "the message has no value (a tombstone)")
        if len(value) > self._max_bytes:
            raise too_large(self._max_bytes)
        if not value.isascii():
            json_object.utf8(value)
            value = value.removeprefix(codecs.BOM_UTF8)
        return json_object.members(value)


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
    if found is not None and _ANY.checked(found) == record.string:
        return record.body
    return _encode({_spare(k, body) if k == name else k: v for k, v in body.items()} | {name: record.string})


def too_large(max_bytes: int = MAX_RECORD_BYTES) -> BadRecord:
    return BadRecord("too_large", f"the record is over the limit of {max_bytes:,} bytes; split it")


def too_long(unit: str = "characters") -> BadRecord:
    return BadRecord("too_large", f"the record is over the limit of {MAX_LENGTH:,} {unit}; split it")


def fill_gaps(made: list[Any], values: Sequence[Any], make: Callable[[int], Any]) -> dict[int, BadRecord]:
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


def _encode(record: Members) -> bytes:
    try:
        return json_object.encode(record)
    except UnicodeEncodeError:
        raise BadRecord("lone_surrogate", "a text holds half of a surrogate pair") from None
    except (TypeError, RecursionError):
        raise BadRecord("wrong_type", "a field has no form in JSON") from None


def _field(record: Members, name: str, expected: _FieldType) -> Any:
    value = json_object.find(record, name)
    try:
        return None if value is None else expected.checked(value)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        problem = problem[0].lower() + problem[1:].replace(" | null", "")
        raise BadRecord("wrong_type", f"`{name}{place.rstrip('`')}`: {problem}") from None


def _optional(record: Members, name: str) -> Any:
    """A field's value; None if it is absent, or is a number too large to hold."""
    try:
        return _field(record, name, _ANY)
    except BadRecord:
        return None


def _string(record: Members, name: str) -> String | None:
    text = _field(record, name, _TEXT)
    string = _field(record, "symbols", _SYMBOLS) if text is None else text
    return None if string is None else _within_length(string)


def _within_length(string: String) -> String:
    if len(string) > MAX_LENGTH:
        raise too_long("characters" if isinstance(string, str) else "symbols")
    return string


def missing_text(name: str, may_be_a_log: bool = False) -> BadRecord:
    hint = f"if another field holds the text, name it with {setting('text_field')}"
    if may_be_a_log:
        hint += ", and if this is a log, parse it with `spanwatch logs` first"
    return BadRecord("missing_text", f"`{name}` is missing or null; {hint}")


def _spare(name: str, record: Members) -> str:
    while name in record:
        name = f"input_{name}"
    return name
