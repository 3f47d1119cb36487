"""Ordinary messages, a batch at a time, with no Python call for each.

A shortcut judges nothing. It gives what `Parser` would, or None for a message that must go the long way.
Each message is decoded by itself, so no two halves of a record can pass for a whole one.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import filterfalse
from typing import Annotated, Any

import msgspec
from msgspec import Raw

from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing import Fields, json_object
from spanwatch.records import Document, Span, TrainingRecord

_PLAIN_TIMES = 1e8, 1e10  # 1973 to 2286. Any other number needs `parse_time` to judge it.
_NULL = Raw(b"null")
_symbols = msgspec.json.Decoder(list[str] | None).decode

Decode = Callable[[Any], Any]


class _Refused:
    """No JSON value is one of these."""


class Shortcuts:
    """`added` are the keys that must make way. Without `keeps_body`, every unlabeled record is rebuilt."""

    def __init__(self, fields: Fields, added: Sequence[str], keeps_body: bool, max_bytes: int) -> None:
        self._longest = min(max_bytes, MAX_LENGTH)  # No string is longer than its message.
        self._short = min(json_object.SHALLOW_BYTES, self._longest)
        text = (fields.text, str | None, None)
        self._training = _decoder(
            spans=("spans", list[Span]),
            text=text,
            symbols=("symbols", list[str] | None if fields.text == "text" else _Refused, None),
            id=(fields.id, Any, None),
            retract=("retract", bool, False),
            answer=("answer", _Refused, None),  # Prodigy's verdict, which a file's reader must see.
            snapshot=("snapshot", _Refused, None),  # A labeled record, whose text may be in another field.
        )
        self._watched = {f"watched_{number}": name for number, name in enumerate(fields.watch)}
        self._unlabeled = self._document = self._bare_document = None
        if keeps_body and not fields.raw:
            taken = {name: (name, _Refused, None) for name in (*added, "input_spans") if name != "spans"}
            self._unlabeled = _decoder(
                text=text, symbols=("symbols", Raw, _NULL), spans=("spans", Raw, Raw()), **taken
            )
        if not fields.raw and not fields.time_format:
            layout: dict[str, Any] = {
                "text": (fields.text, str),
                "time": (fields.time, Annotated[datetime, msgspec.Meta(tz=True)] | float),
                "id": (fields.id, Any, None),
                "stream": (fields.stream, str, ""),
            }
            details = {
                "author": (fields.author, str, ""),
                "level": (fields.level, str, ""),
                "template": ("template", str, ""),
                "template_id": ("template_id", str, ""),
                "replaces": ("replaces", list[str] | None, None),
                "spans": ("spans", list[Span] | None, None),
            }
            watched = {attribute: (name, Any, None) for attribute, name in self._watched.items()}
            self._document = _decoder(**layout, **details, **watched)
            self._bare_document = _decoder(True, **layout, **details, **watched)

    def training(self, values: Sequence[Any]) -> list[Any]:
        return [
            TrainingRecord(string, each.spans, each.id, each.retract)
            if each and (string := each.symbols if each.text is None else each.text) is not None
            else None
            for each in self._decoded(self._training, values)[0]
        ]

    def documents(self, values: Sequence[Any]) -> list[Any]:
        earliest, latest = _PLAIN_TIMES
        return [
            Document(
                each.text,
                time,
                each.id,
                each.stream.strip() or None,
                each.author or None,
                each.level or None,
                each.template or None,
                each.template_id or None,
                each.replaces or None,
                each.spans or None,
                self._watched_values(each) if self._watched else None,
            )
            if each and earliest < (time := t if type(t := each.time) is float else t.timestamp()) < latest
            else None
            for each in self._bare(values) or self._decoded(self._document, values)[0]
        ]

    def unlabeled(self, values: Sequence[Any], packed: bool) -> tuple[Any, list[Any]]:
        """Strings and bodies. It is the body that is None for the long way, and then nothing is packed."""
        found, joined = self._decoded(self._unlabeled, values)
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

    def _watched_values(self, decoded: Any) -> dict[str, Any] | None:
        values = {name: getattr(decoded, attribute) for attribute, name in self._watched.items()}
        return {name: value for name, value in values.items() if value is not None} or None

    def _bare(self, values: Sequence[Any]) -> list[Any] | None:
        """If all are short documents with no other keys. Nothing is skipped then, so all is checked."""
        with suppress(TypeError, msgspec.DecodeError, UnicodeDecodeError):
            if self._bare_document and max(map(len, values), default=0) <= self._short:
                return list(map(self._bare_document, values))
        return None

    def _decoded(self, decode: Decode | None, values: Sequence[Any]) -> tuple[list[Any], bytes]:
        """What each message holds, and the bytes of at least those that could be decoded."""
        if decode is None:
            return [None] * len(values), b""
        try:
            joined = b" ".join(values)
        except TypeError:
            return self._decoded(decode, [value if isinstance(value, bytes) else b"" for value in values])
        # msgspec does not look into the strings that it skips.
        if not joined.isascii() and not all(_each(bytes.decode, filterfalse(bytes.isascii, values))):
            values = [b"" if text is None else text.encode() for text in _each(bytes.decode, values)]
        if max(map(len, values), default=0) > self._short:
            values = [value if len(value) <= self._short or self._fits(value) else b"" for value in values]
        return _each(decode, values), joined

    def _fits(self, value: bytes) -> bool:
        return len(value) <= self._longest and not json_object.too_deep(value)


def _decoder(is_closed: bool = False, /, **layout: tuple[Any, ...]) -> Decode | None:
    """Each attribute has its key, its type and perhaps a default. None unless keys are flat and distinct."""
    keys = {attribute: key for attribute, (key, *_) in layout.items()}
    if len({key for key in keys.values() if re.fullmatch(r"[\w@ -]+", key)}) < len(keys):
        return None
    attributes: Any = [(attribute, *rest) for attribute, (_, *rest) in layout.items()]
    kind = msgspec.defstruct("Ordinary", attributes, rename=keys, gc=False, forbid_unknown_fields=is_closed)
    return msgspec.json.Decoder(kind).decode


def _each(decode: Decode, values: Iterable[Any]) -> list[Any]:
    """With None for each value that can't be decoded."""
    found: list[Any] = []
    rest = map(decode, values)
    while True:
        try:
            found.extend(rest)  # It keeps what came before an error, and `rest` goes on after it.
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            found.append(None)
        else:
            return found


def _with_input_spans(value: bytes) -> bytes | None:
    """Renames the key `spans` in place, if one stretch of bytes alone can be that key."""
    parts = value.split(b'"spans"')
    if len(parts) != 2 or (92 in value and (b"\\u006" in value or b"\\u007" in value)):
        return None
    return b'"input_spans"'.join(parts)
