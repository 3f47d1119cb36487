"""Avro schemas derived from Python types, so that the two can't drift apart."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

NAMESPACE = "spanwatch"
# A tuple tells fastavro the branch of a union, which saves it a third of its time.
NULL = ("null", None)
_LONGS = range(-(2**63), 2**63)
_PRIMITIVES = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.LiteralType: "string",  # Not an enum, whose old readers would fail on a new value.
    inspect.DateTimeType: {"type": "long", "logicalType": "timestamp-millis"},
}


class AvroType(NamedTuple):
    schema: Any
    convert: Callable[[Any], Any]  # To what fastavro writes. Raises OverflowError for an int past 64 bits.


def avro_type(annotation: Any) -> AvroType:
    return _derive(inspect.type_info(annotation), {})


def _derive(kind: inspect.Type, records: dict[str, AvroType]) -> AvroType:
    """`records` are those defined so far, which Avro lets a schema name but not define again."""
    if type(kind) in _PRIMITIVES:
        return AvroType(_PRIMITIVES[type(kind)], _same)
    match kind:
        case inspect.IntType():
            return AvroType("long", _long)
        case inspect.AnyType():
            return AvroType(["null", "string", "long", "double", "boolean"], _scalar)
        case inspect.ListType():
            item = _derive(kind.item_type, records)
            return AvroType(
                {"type": "array", "items": item.schema}, lambda items: [*map(item.convert, items)]
            )
        case inspect.DictType():
            value = _derive(kind.value_type, records)
            return AvroType(
                {"type": "map", "values": value.schema},
                lambda entries: {str(key): value.convert(each) for key, each in entries.items()},
            )
        case inspect.UnionType():
            return _union(kind, records)
        case inspect.StructType():
            return _record(kind, records)
    raise TypeError(f"{kind} has no Avro type")


def _union(kind: inspect.UnionType, records: dict[str, AvroType]) -> AvroType:
    """Of scalars, or of one type and None. Null goes first, so that it can be the default."""
    branches = [_derive(each, records) for each in kind.types if not isinstance(each, inspect.NoneType)]
    schema = (["null"] if kind.includes_none else []) + [branch.schema for branch in branches]
    if len(branches) > 1:
        return AvroType(schema, _same_or_long)
    only, convert = branches[0]
    name = only if isinstance(only, str) else only.get("name", only["type"])
    return AvroType(schema, lambda value: NULL if value is None else (name, convert(value)))


def _record(kind: inspect.StructType, records: dict[str, AvroType]) -> AvroType:
    name = f"{NAMESPACE}.{kind.cls.__name__}"
    if name in records:
        return records[name]
    fields, converters = [], []
    for field in kind.fields:
        derived = _derive(field.type, records)
        fields.append({"name": field.encode_name, "type": derived.schema})
        if not field.required:
            has_factory = field.default is msgspec.NODEFAULT
            fields[-1]["default"] = field.default_factory() if has_factory else field.default
        converters.append((field.encode_name, field.name, derived.convert))
    records[name] = AvroType(
        name, lambda struct: {key: convert(getattr(struct, part)) for key, part, convert in converters}
    )
    return records[name]._replace(schema={"type": "record", "name": name, "fields": fields})


def _same(value: Any) -> Any:
    return value


def _long(value: int) -> int:
    if value not in _LONGS:
        raise OverflowError
    return value


def _same_or_long(value: Any) -> Any:
    return _long(value) if type(value) is int else value


def _scalar(value: Any) -> Any:
    """Any other value becomes a string of JSON."""
    if value is None:
        return NULL
    if isinstance(value, dict | list) or (isinstance(value, int) and value not in _LONGS):
        return msgspec.json.encode(value).decode()
    return value
