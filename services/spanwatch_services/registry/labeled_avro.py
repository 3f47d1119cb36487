"""Labeled records in Avro. One schema serves any input, and loses no field.

The usual fields have Avro types. Every other field, and a usual one whose value doesn't fit its type, is
kept as JSON in the map `other`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from spanwatch import records
from spanwatch.parsing.codecs import Row
from spanwatch_services.registry import avro_encoding
from spanwatch_services.registry.avro_encoding import NULL_BRANCH
from spanwatch_services.registry.avro_types import NAMESPACE, AvroType, avro_type

LABELED = f"{NAMESPACE}.Labeled"
OTHER = "other"

_JSON_NULL = msgspec.Raw(b"null")
_MISFIT = (msgspec.DecodeError, OverflowError)
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Span(records.Span, forbid_unknown_fields=True):
    """The class gives the Avro record its name. Spans with further fields don't fit it, and go to `other`."""


_USUAL = {
    "id": str | int,
    "text": str,
    "symbols": list[str],
    "spans": list[Span],
    "snapshot": str,
    "fields": dict[str, list[str]],
    "template": str,
    "template_id": str,
    "replaces": list[str],
    "time": str | int | float,
    "stream": str,
    "level": str,
}


def labeled_type(text_field: str) -> AvroType:
    """It encodes JSON. The field of the text is a usual one too, if Avro allows its name."""
    kinds: dict[str, Any] = dict(_USUAL)
    if re.fullmatch(r"[A-Za-z_]\w*", text_field, re.ASCII) and text_field != OTHER:
        kinds.setdefault(text_field, str)
    usual = [_UsualField(name, kind) for name, kind in kinds.items()]
    fields = [{"name": field.name, "type": field.type.schema, "default": None} for field in usual]
    fields.append({"name": OTHER, "type": {"type": "map", "values": "string"}, "default": {}})

    def encode(lines: Sequence[bytes]) -> list[bytes]:
        objects = list(map(_members, lines))
        present, absent = set().union(*objects), [NULL_BRANCH] * len(objects)
        columns = [field.take(objects) if field.name in present else absent for field in usual]
        return avro_encoding.records([*columns, avro_encoding.maps(avro_encoding.byte_strings, objects)])

    return AvroType({"type": "record", "name": LABELED, "fields": fields}, encode)


class _UsualField:
    def __init__(self, name: str, kind: Any) -> None:
        self.name = name
        self.type = avro_type(kind | None)
        self._decode = msgspec.json.Decoder(list[kind | None]).decode

    def take(self, objects: list[dict[str, msgspec.Raw]]) -> list[bytes]:
        """This field of each object, in Avro. It stays in the object only if it doesn't fit its type."""
        values = [members.pop(self.name, _JSON_NULL) for members in objects]
        with suppress(*_MISFIT):
            return self._encode(values)
        column = []
        for members, value in zip(objects, values, strict=True):
            try:
                column += self._encode([value])
            except _MISFIT:
                members[self.name] = value
                column.append(NULL_BRANCH)
        return column

    def _encode(self, values: list[msgspec.Raw]) -> list[bytes]:
        return self.type.encode(self._decode(b"[%b]" % b",".join(values)))


def restored(row: Row) -> Row:
    """The record as it was before it was written in Avro, less its nulls in the usual fields."""
    other = row.pop(OTHER, {})
    row = _without_nulls(row)
    if "spans" in row:
        row["spans"] = list(map(_without_nulls, row["spans"]))
    for name, text in other.items():
        row[name] = text
        with suppress(msgspec.DecodeError, RecursionError):  # Such as a number too large for a float.
            row[name] = msgspec.json.decode(text)
    return row


def _without_nulls(row: Row) -> Row:
    return {name: value for name, value in row.items() if value is not None}
