"""JSON objects whose values stay bytes until they are asked for, and why a message is not one."""

import codecs
import json
import re
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw

from spanwatch.errors import BadRecord, setting

MAX_JSON_DEPTH = 256
SHALLOW_BYTES = 2 * MAX_JSON_DEPTH  # Valid JSON of this size can't be too deep.

Members = dict[str, Any]
"""An object's values by key. Each is `Raw` JSON, or in a row a Python value."""

encode = msgspec.json.Encoder(enc_hook=str).encode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
_NULL = Raw(b"null")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")


def members(value: bytes) -> Members:
    """The members of a JSON object, every one of them checked for syntax."""
    if len(value) > SHALLOW_BYTES and too_deep(value):
        raise BadRecord("too_deep", f"the JSON nests deeper than the limit of {MAX_JSON_DEPTH} levels")
    try:
        return _decode_members(value)
    except msgspec.ValidationError:
        raise BadRecord("not_an_object", "the record is not a JSON object") from None
    except msgspec.DecodeError as error:
        raise _malformed(value, error) from None


def find(record: Members, name: str) -> Any:
    """The value under a name whose dots, unless a key holds them, lead into nested objects; or None."""
    if name in record:
        return _NULL if record[name] is None else record[name]
    if "." in name:
        for _, inner, rest in _routes(record, name):
            if (found := find(inner, rest)) is not None:
                return found
    return None


def without(record: Members, name: str) -> Members:
    """A copy that lacks whatever `find` could reach under the name."""
    kept = {key: value for key, value in record.items() if key != name}
    for head, inner, rest in _routes(record, name):
        kept[head] = without(inner, rest)
    return kept


def _routes(record: Members, name: str) -> list[tuple[str, Members, str]]:
    cuts = ((name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == ".")
    return [(head, inner, rest) for head, rest in cuts if (inner := _nested(record.get(head))) is not None]


def _nested(value: Any) -> Members | None:
    if isinstance(value, Raw):
        return _decode_members(value) if memoryview(value)[:1] == b"{" else None
    return value if isinstance(value, dict) else None


def too_deep(value: bytes) -> bool:
    if value.count(b"[") + value.count(b"{") <= MAX_JSON_DEPTH:
        return False
    brackets = _STRING.sub(b"", value).translate(None, _NOT_BRACKETS)
    return any(depth > MAX_JSON_DEPTH for depth in accumulate(1 if b in b"[{" else -1 for b in brackets))


def one_line(value: bytes) -> bytes:
    """In valid JSON a line break can only be white space."""
    if 10 in value or 13 in value:
        value = value.translate(None, b"\r\n")
    return value.strip()


def check_unframed(value: bytes) -> None:
    if len(value) >= (5 if value.startswith(b"\0") else 17) and value[0] <= 1:
        raise BadRecord(
            "schema_registry",
            f"the record has a Schema Registry header; name the registry with {setting('schema_registry')}",
        )


def utf8(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        check_unframed(value)
        wide = value.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        cause = "it starts like UTF-16" if wide else f"byte {error.start + 1}"
        raise BadRecord("invalid_utf8", f"the record is not valid UTF-8 ({cause})") from None


def _malformed(value: bytes, error: msgspec.DecodeError) -> BadRecord:
    check_unframed(value)
    if not value.strip():
        return BadRecord("empty", "the record is empty")
    if not value.lstrip().startswith(b"{"):
        return BadRecord("invalid_json", "the record is not JSON: it does not start with `{`")
    # Python's parser takes the two things that other programs write and JSON forbids, so it tells them apart.
    constants: list[str] = []
    try:
        json.loads(value.decode(), parse_constant=constants.append, parse_int=str)
    except (ValueError, RecursionError):
        return BadRecord(
            "invalid_json", f"the record is not valid JSON: {str(error).split(': ')[-1].lower()}"
        )
    if constants:
        return BadRecord("not_a_number", f"the record holds {constants[0]}, which JSON forbids; write null")
    return BadRecord("lone_surrogate", "a \\u escape is half of a surrogate pair: a character was cut in two")
