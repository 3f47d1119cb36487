"""Reads messages that start with Schema Registry's header, each by the schema with which it was written.

    0x00, the schema's id in 4 bytes, the payload
    0x01, the schema's GUID in 16 bytes, the payload

No JSON and no text starts so, which is why one topic can hold messages with the header and without.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from spanwatch.errors import BadRecord
from spanwatch.parsing.codecs import Codec, JsonCodec, Value
from spanwatch_services.registry.avro import avro_decoder
from spanwatch_services.registry.client import Registry, Schema

Decode = Callable[[bytes], Any]
"""From a payload to JSON or to a Python value. Raises `BadRecord`."""

HEADER_BYTES = {b"\0": 5, b"\1": 17}  # By the first byte.
MAX_SCHEMAS = 1000  # That are remembered.
ABSENT_SECONDS = 5  # For which we believe that the registry lacks a schema.


class RegistryCodec(JsonCodec):
    def __init__(self, registry: Registry, plain: Codec, text_field: str) -> None:
        """`plain` reads the messages without a header. A bare string is taken to be `text_field`."""
        self._registry, self._plain, self._text_field = registry, plain, text_field
        self._decoders: dict[bytes, Decode | BadRecord] = {}  # By header.
        self._absent_until: dict[bytes, float] = {}

    def decode(self, messages: Sequence[bytes | None]) -> Sequence[Value]:
        return list(map(self._value, messages))

    def _value(self, message: bytes | None) -> Value:
        size = HEADER_BYTES.get(message[:1]) if message else None
        if message is None or size is None or len(message) < size:
            return self._plain.decode([message])[0]
        decode = self._decoders.get(message[:size]) or self._look_up(message[:size])
        if isinstance(decode, BadRecord):
            return decode
        try:
            value = decode(message[size:])
        except BadRecord as error:
            return BadRecord(error.reason, error.message)  # With no traceback, which would keep the batch.
        if isinstance(value, dict | bytes):
            return value
        if isinstance(value, str):
            return {self._text_field: value}
        return BadRecord("not_an_object", "the record's schema is neither a record nor a string")

    def _look_up(self, header: bytes) -> Decode | BadRecord:
        key = int.from_bytes(header[1:]) if header[0] == 0 else str(UUID(bytes=header[1:]))
        if len(self._decoders) + len(self._absent_until) >= MAX_SCHEMAS:
            self._decoders, self._absent_until = {}, {}
        if time.monotonic() > self._absent_until.get(header, 0):
            if schema := self._registry.schema(key):
                self._decoders[header] = _decoder(key, schema)
                return self._decoders[header]
            self._absent_until[header] = time.monotonic() + ABSENT_SECONDS
        return BadRecord("unknown_schema", f"the record names schema {key}, which the registry doesn't have")


def _decoder(key: int | str, schema: Schema) -> Decode | BadRecord:
    try:
        if schema.kind == "AVRO":
            return avro_decoder(schema)
        if schema.kind == "PROTOBUF":
            from spanwatch_services.registry.protobuf import ProtobufDecoder  # It needs another extra.

            return ProtobufDecoder(schema).decode
        if schema.kind == "JSON":
            return bytes  # The parser checks the fields that it needs.
        problem = f"its type is {schema.kind}"
    except ValueError as error:
        problem = str(error)
    return BadRecord("unusable_schema", f"schema {key} can't be used: {problem}")
