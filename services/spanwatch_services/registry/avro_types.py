"""Avro schemas and their encoders, derived from Python types, so that they can't drift apart."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from spanwatch_services.registry import avro_encoding
from spanwatch_services.registry.avro_encoding import LONGS, NULL_BRANCH, Encode

NAMESPACE = "spanwatch"


class AvroType(NamedTuple):
    schema: Any
    encode: Encode
    python_type: type = object  # By which a union knows its values.


_NULL = AvroType("null", avro_encoding.nulls, NoneType)
_BOOLEAN = AvroType("boolean", avro_encoding.booleans, bool)
_LONG = AvroType("long", avro_encoding.longs, int)
_DOUBLE = AvroType("double", avro_encoding.doubles, float)
_STRING = AvroType("string", avro_encoding.strings, str)
_PRIMITIVES = {
    inspect.NoneType: _NULL,
    inspect.BoolType: _BOOLEAN,
    inspect.IntType: _LONG,
    inspect.FloatType: _DOUBLE,
    inspect.StrType: _STRING,
    inspect.LiteralType: _STRING,  # Not an enum, whose old readers would fail on a new value.
    inspect.DateTimeType: AvroType(
        {"type": "long", "logicalType": "timestamp-millis"}, avro_encoding.timestamps, datetime
    ),
}


def avro_type(annotation: Any) -> AvroType:
    """It encodes values as msgspec decodes them for this annotation."""
    return _derive(inspect.type_info(annotation), {})


def _derive(kind: inspect.Type, records: dict[str, AvroType]) -> AvroType:
    """`records` are those defined so far, which Avro lets a schema name but not define again."""
    if type(kind) in _PRIMITIVES:
        return _PRIMITIVES[type(kind)]
    match kind:
        case inspect.AnyType():
            scalar = _union([_NULL, _STRING, _LONG, _DOUBLE, _BOOLEAN])
            return AvroType(scalar.schema, lambda values: scalar.encode(list(map(_scalar, values))))
        case inspect.ListType():
            item = _derive(kind.item_type, records)
            encode = partial(avro_encoding.arrays, item.encode)
            return AvroType({"type": "array", "items": item.schema}, encode, list)
        case inspect.DictType():
            value = _derive(kind.value_type, records)
            encode = partial(avro_encoding.maps, value.encode)
            return AvroType({"type": "map", "values": value.schema}, encode, dict)
        case inspect.UnionType():
            branches = [_derive(each, records) for each in kind.types]
            # Null goes first, so that it can be the default.
            return _union(sorted(branches, key=lambda branch: branch is not _NULL))
        case inspect.StructType():
            return _record(kind, records)
    raise TypeError(f"{kind} has no Avro type")


def _union(branches: list[AvroType]) -> AvroType:
    encoders = {branch.python_type: branch.encode for branch in branches}
    return AvroType([branch.schema for branch in branches], partial(avro_encoding.unions, encoders))


def _record(kind: inspect.StructType, records: dict[str, AvroType]) -> AvroType:
    name = f"{NAMESPACE}.{kind.cls.__name__}"
    if name in records:
        return records[name]
    fields, encoders = [], []
    for field in kind.fields:
        derived = _derive(field.type, records)
        fields.append({"name": field.encode_name, "type": derived.schema})
        if not field.required:
            has_factory = field.default is msgspec.NODEFAULT
            fields[-1]["default"] = field.default_factory() if has_factory else field.default
        encoders.append((attrgetter(field.name), derived.encode))

    def encode(structs: Sequence[Any]) -> list[bytes]:
        columns = []
        for get, encode_field in encoders:
            values = list(map(get, structs))
            is_unused = values[:1] == [None] and values.count(None) == len(values)
            columns.append([NULL_BRANCH] * len(values) if is_unused else encode_field(values))
        return avro_encoding.records(columns)

    records[name] = AvroType(name, encode, kind.cls)
    return records[name]._replace(schema={"type": "record", "name": name, "fields": fields})


def _scalar(value: Any) -> Any:
    """What is no Avro scalar becomes a string of JSON."""
    if value is None:
        return None
    if isinstance(value, dict | list) or (isinstance(value, int) and value not in LONGS):
        return msgspec.json.encode(value).decode()
    return value
