"""Labeled records in Avro. One schema serves any input, and loses no field.

The usual fields have Avro types. Every other field, and a usual one whose value doesn't fit its type, is
kept as JSON in the map `other`.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec

from spanwatch import records
from spanwatch.parsing.codecs import Row
from spanwatch_services.registry.avro_types import NAMESPACE, NULL, AvroType, avro_type

LABELED = f"{NAMESPACE}.Labeled"
OTHER = "other"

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
    """It converts from JSON. The field of the text is a usual one too, if Avro allows its name."""
    usual: dict[str, Any] = dict(_USUAL)
    if re.fullmatch(r"[A-Za-z_]\w*", text_field, re.ASCII) and text_field != OTHER:
        usual.setdefault(text_field, str)
    types = {name: avro_type(kind | None) for name, kind in usual.items()}
    decoders = {name: msgspec.json.Decoder(kind | None).decode for name, kind in usual.items()}
    fields = [{"name": name, "type": kind.schema, "default": None} for name, kind in types.items()]
    fields.append({"name": OTHER, "type": {"type": "map", "values": "string"}, "default": {}})

    def convert(line: bytes) -> Row:
        row: Row = dict.fromkeys(usual, NULL)
        other = {}
        for name, raw in _members(line).items():
            try:
                row[name] = types[name].convert(decoders[name](raw))
            except (KeyError, msgspec.DecodeError, OverflowError):
                other[name] = bytes(raw).decode()
        return row | {OTHER: other}

    return AvroType({"type": "record", "name": LABELED, "fields": fields}, convert)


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
