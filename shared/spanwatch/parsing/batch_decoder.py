"""The parser's fast path: ordinary records, a batch at a time, with hardly a Python call for each.

It refuses nothing. It gives what `Parser` would, or None for a value that `Parser` must look at by itself.
Each message is decoded alone, so no two halves of a record can pass for a whole one.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import filterfalse
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Raw

from spanwatch.errors import BadRecord
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing import Fields, json_object
from spanwatch.parsing.document_details import known_author
from spanwatch.parsing.times import TimeReader
from spanwatch.records import Document, Span, TrainingRecord

_EARLIEST, _LATEST = 1e8, 1e10  # 1973 to 2286. Any other number needs a TimeReader to judge it.
_NOT_ORDINARY = (msgspec.DecodeError, UnicodeError, RecursionError, TypeError, BadRecord)
_EPOCH = datetime(1970, 1, 1)
_NULL = Raw(b"null")
_Text = Annotated[str, msgspec.Meta(max_length=MAX_LENGTH)]
_Symbols = Annotated[list[str], msgspec.Meta(max_length=MAX_LENGTH)]
_symbols = msgspec.json.Decoder(list[str] | None).decode

Decode = Callable[[Any], Any]


class _Absent:
    """The type of a key that an ordinary record lacks: no value is one of these."""


class _Decoder(NamedTuple):
    from_json: Decode
    from_row: Decode
    from_rows: Decode


class BatchDecoder:
    """`added` are the keys that must make way. Without `keeps_body`, every unlabeled record is rebuilt.

    Each decoder is made when it is first needed, since that takes as long as reading a small file.
    """

    def __init__(self, fields: Fields, added: Sequence[str], keeps_body: bool, max_bytes: int) -> None:
        self._fields = fields
        self._longest = min(max_bytes, MAX_LENGTH)  # No string is longer than its message.
        self._short = min(json_object.SHALLOW_BYTES, self._longest)
        self._text_key = fields.input_text
        self._added = frozenset(added)
        self._keeps_body = keeps_body
        self._watched = {f"watched_{number}": name for number, name in enumerate(fields.watch)}
        # msgspec reads these two spellings of a time several times as fast as a TimeReader.
        self._plain_time = Annotated[datetime, msgspec.Meta(tz=True if fields.timezone else None)] | float

    @cached_property
    def _training(self) -> _Decoder | None:
        fields = self._fields
        return _decoder(
            spans=("spans", list[Span]),
            text=(fields.text, _Text | None, None),
            symbols=("symbols", _Symbols | None if fields.text == "text" else _Absent, None),
            id=(fields.id, Any, None),
            retract=("retract", bool, False),
            answer=("answer", _Absent, None),  # Prodigy's verdict, which a file's reader must see.
            snapshot=("snapshot", _Absent, None),  # A labeled record, whose text may be in another field.
        )

    @cached_property
    def _unlabeled(self) -> _Decoder | None:
        return _decoder(
            text=(self._text_key, str | None, None),
            symbols=("symbols", Raw, _NULL),
            spans=("spans", Raw, Raw()),
            **{name: (name, _Absent, None) for name in (self._added | {"input_spans"}) - {"spans"}},
        )

    @cached_property
    def _document(self) -> _Decoder | None:
        return _decoder(**self._essentials(Any), **self._details())

    @cached_property
    def _plain_document(self) -> _Decoder | None:
        if self._fields.time_format:
            return None
        return _decoder(**self._essentials(self._plain_time), **self._details())

    @cached_property
    def _bare_document(self) -> _Decoder | None:
        return self._plain_document and _decoder(False, **self._essentials(self._plain_time))

    def _essentials(self, time_type: Any) -> dict[str, tuple[Any, ...]]:
        return {
            "text": (self._text_key, str),
            "time": (self._fields.time, time_type),
            "id": (self._fields.id, Any, None),
            "stream": (self._fields.stream, str | None, None),
        }

    def _details(self) -> dict[str, tuple[Any, ...]]:
        return {
            "author": (self._fields.author, str | None, None),
            "level": (self._fields.level, str | None, None),
            "template": ("template", str | None, None),
            "template_id": ("template_id", str | None, None),
            "replaces": ("replaces", list[str] | None, None),
            "spans": ("spans", list[Span] | None, None),
            **{attribute: (name, Any, None) for attribute, name in self._watched.items()},
        }

    def training(self, values: Sequence[Any]) -> list[Any]:
        if values and type(values[0]) is TrainingRecord:
            return [
                value if type(value) is TrainingRecord and len(value.string) <= MAX_LENGTH else None
                for value in values
            ]
        return [
            TrainingRecord(string, each.spans, each.id, each.retract)
            if each and (string := each.symbols if each.text is None else each.text) is not None
            else None
            for each in self._decoded(self._training, values)
        ]

    def documents(self, values: Sequence[Any], times: TimeReader) -> list[Any]:
        if bare := self._bare_documents(values):
            return bare
        found, seconds = self._with_times(values, times)
        return [
            Document(
                each.text,
                time,
                each.id,
                (each.stream and each.stream.strip()) or None,
                known_author(each.author) if each.author else None,
                each.level or None,
                each.template or None,
                each.template_id or None,
                each.replaces or None,
                each.spans or None,
                self._watched_values(each) if self._watched else None,
            )
            if time
            else None
            for each, time in zip(found, seconds, strict=True)
        ]

    def unlabeled(self, values: Sequence[Any], packed: bool) -> tuple[Any, list[Any]]:
        """Strings and bodies. A value that is not ordinary has None for a body, and nothing is packed."""
        if not self._keeps_body:
            return [None] * len(values), [None] * len(values)
        if values and type(values[0]) is dict:
            return self._unlabeled_rows(values)
        found, joined = self._decoded_json(self._unlabeled, values)
        one_line = json_object.one_line if b"\n" in joined or b"\r" in joined else bytes.strip
        bodies = [
            each and (_with_input_spans(one_line(value)) if each.spans else one_line(value))
            for each, value in zip(found, values, strict=True)
        ]
        texts = [each and each.text for each in found]
        if all(texts):
            return texts, bodies
        arrays = [each.symbols if each else _NULL for each in found]
        if packed and all(bodies) and texts.count(None) == len(texts):
            from spanwatch.text.packed_symbols import pack  # It loads numba.

            if lists := pack(arrays):
                return lists, bodies
        strings = [b if a is None else a for a, b in zip(texts, _each(_symbols, arrays), strict=True)]
        return strings, [None if a is None else body for a, body in zip(strings, bodies, strict=True)]

    def _unlabeled_rows(self, rows: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        key, has_room = self._text_key, self._added.isdisjoint
        texts = [row.get(key) if type(row) is dict and has_room(row) else None for row in rows]
        return texts, [
            body if type(text) is str and len(text) <= MAX_LENGTH else None
            for text, body in zip(texts, _each(json_object.encode, rows), strict=True)
        ]

    def _bare_documents(self, values: Sequence[Any]) -> list[Document] | None:
        """If each has a plain time and no other key than text, id and stream. It saves a sixth."""
        if self._bare_document is None or not values:
            return None
        documents = []
        with suppress(*_NOT_ORDINARY):
            if type(values[0]) is dict:
                found: Iterable[Any] = self._bare_document.from_rows(values)
            elif max(map(len, values)) <= self._short:  # No string is skipped, so each is checked.
                found = map(self._bare_document.from_json, values)
            else:
                return None
            for each in found:
                time = each.time
                if type(time) is not float:  # A call of `_plain_seconds` would cost a tenth more.
                    time = time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()
                if not _EARLIEST < time < _LATEST:
                    return None
                stream = (each.stream and each.stream.strip()) or None
                documents.append(Document(each.text, time, each.id, stream))
            return documents
        return None

    def _with_times(self, values: Sequence[Any], times: TimeReader) -> tuple[list[Any], list[float | None]]:
        """Each decoded document and its time. The first document shows how the batch spells times."""
        first = self._decoded(self._plain_document, values[:1])
        if any(first) and _plain_seconds(first[0].time):
            found = self._decoded(self._plain_document, values)
            return found, [each and _plain_seconds(each.time) for each in found]
        found = self._decoded(self._document, values)
        return found, _each(times.read, [each and each.time for each in found])

    def _watched_values(self, decoded: Any) -> dict[str, Any] | None:
        values = {name: getattr(decoded, attribute) for attribute, name in self._watched.items()}
        return {name: value for name, value in values.items() if value is not None} or None

    def _decoded(self, decoder: _Decoder | None, values: Sequence[Any]) -> list[Any]:
        if decoder and values and type(values[0]) is dict:
            try:
                return decoder.from_rows(values)
            except _NOT_ORDINARY:
                return _each(decoder.from_row, values)
        return self._decoded_json(decoder, values)[0]

    def _decoded_json(self, decoder: _Decoder | None, values: Sequence[Any]) -> tuple[list[Any], bytes]:
        """What each message holds, and the bytes of at least those that could be decoded."""
        if decoder is None:
            return [None] * len(values), b""
        try:
            joined = b" ".join(values)
        except TypeError:
            return self._decoded_json(decoder, [each if isinstance(each, bytes) else b"" for each in values])
        # msgspec does not look into the strings that it skips.
        if not joined.isascii() and not all(_each(bytes.decode, filterfalse(bytes.isascii, values))):
            values = [b"" if text is None else text.encode() for text in _each(bytes.decode, values)]
        if max(map(len, values), default=0) > self._short:
            values = [value if len(value) <= self._short or self._fits(value) else b"" for value in values]
        return _each(decoder.from_json, values), joined

    def _fits(self, value: bytes) -> bool:
        return len(value) <= self._longest and not json_object.too_deep(value)


def _decoder(allows_others: bool = True, /, **layout: tuple[Any, ...]) -> _Decoder | None:
    """Each attribute has its key, its type and perhaps a default. None unless keys are flat and distinct."""
    keys = {attribute: key for attribute, (key, *_) in layout.items()}
    if len({key for key in keys.values() if re.fullmatch(r"[\w@ -]+", key)}) < len(keys):
        return None
    attributes: Any = [(attribute, *rest) for attribute, (_, *rest) in layout.items()]
    struct = msgspec.defstruct(
        "Ordinary", attributes, rename=keys, gc=False, kw_only=True, forbid_unknown_fields=not allows_others
    )
    return _Decoder(
        msgspec.json.Decoder(struct).decode,
        partial(msgspec.convert, type=struct),
        partial(msgspec.convert, type=list[struct]),  # type: ignore[valid-type]
    )


def _plain_seconds(time: Any) -> float | None:
    """Of a number or a datetime, which is in UTC if it names no zone."""
    if type(time) is not float:
        time = time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()
    return time if _EARLIEST < time < _LATEST else None


def _each(decode: Decode, values: Iterable[Any]) -> list[Any]:
    """With None for each value that can't be decoded."""
    found: list[Any] = []
    rest = map(decode, values)
    while True:
        try:
            found.extend(rest)  # It keeps what came before an error, and `rest` goes on after it.
        except _NOT_ORDINARY:
            found.append(None)
        else:
            return found


def _with_input_spans(value: bytes) -> bytes | None:
    """Renames the key `spans` in place, if one stretch of bytes alone can be that key."""
    parts = value.split(b'"spans"')
    if len(parts) != 2 or (92 in value and (b"\\u006" in value or b"\\u007" in value)):
        return None
    return b'"input_spans"'.join(parts)
