"""From an Avro payload to a row."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

from spanwatch.errors import BadRecord
from spanwatch.extras import import_extra
from spanwatch.parsing.json_object import MAX_JSON_DEPTH
from spanwatch_services.registry.client import Schema
from spanwatch_services.registry.labeled_avro import LABELED, restored

Named = dict[str, Any]
"""fastavro's parsed records, enums and fixed types, by full name."""


def avro_decoder(schema: Schema) -> Callable[[bytes], Any]:
    """Raises ValueError if the schema can't be used."""
    fastavro = import_extra("fastavro", "registry", "Avro")
    named: Named = {}
    try:
        _parse_references(fastavro.parse_schema, schema, named)
        # Only a parsed record carries the types that it names. One field has the same bytes as its value.
        field = {"name": "value", "type": json.loads(schema.text)}
        parsed = fastavro.parse_schema({"type": "record", "name": "SpanwatchRoot", "fields": [field]}, named)
    except Exception as error:  # fastavro's errors have no base in common.
        raise ValueError(f"it is not valid Avro ({type(error).__name__}: {error})") from None
    # The compiled reader has no limit on depth, so a deep enough record would overflow its stack.
    is_recursive = _is_recursive(parsed, named, frozenset(), set())
    reader = import_extra("fastavro._read_py", "registry", "Avro") if is_recursive else fastavro
    read, root = reader.schemaless_reader, parsed["fields"][0]["type"]
    is_labeled = isinstance(root, dict) and root.get("name") == LABELED

    def decode(payload: bytes) -> Any:
        stream = BytesIO(payload)
        try:
            value = read(stream, parsed)["value"]
        except RecursionError:
            raise _too_deep() from None
        except Exception as error:  # Its message may quote the record.
            raise _unfit(type(error).__name__) from None
        if stream.tell() != len(payload):
            raise _unfit("bytes are left over")
        if is_recursive:
            _check_depth(value)
        return restored(value) if is_labeled else value

    return decode


def _unfit(cause: str) -> BadRecord:
    return BadRecord("invalid_avro", f"the record does not fit the Avro schema that it names ({cause})")


def _parse_references(parse_schema: Callable[..., Any], schema: Schema, named: Named) -> None:
    for name, reference in schema.references.items():
        if name not in named:
            _parse_references(parse_schema, reference, named)
            parse_schema(json.loads(reference.text), named)


def _is_recursive(schema: Any, named: Named, within: frozenset[str], cleared: set[str]) -> bool:
    """Whether a record can hold one of its own kind. Those in `cleared` are known not to."""
    if isinstance(schema, str):
        return schema in named and _is_recursive(named[schema], named, within, cleared)
    if isinstance(schema, list):
        return any(_is_recursive(branch, named, within, cleared) for branch in schema)
    if "fields" not in schema:
        return _is_recursive(schema.get("items") or schema.get("values") or [], named, within, cleared)
    if (name := schema["name"]) in within or name in cleared:
        return name in within
    if _is_recursive([field["type"] for field in schema["fields"]], named, within | {name}, cleared):
        return True
    cleared.add(name)
    return False


def _check_depth(value: Any) -> None:
    """Against the limit that JSON has, since the row is written as JSON."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
    if level:
        raise _too_deep()


def _too_deep() -> BadRecord:
    return BadRecord("too_deep", "the record nests too deeply: 200 levels or so are the limit")
