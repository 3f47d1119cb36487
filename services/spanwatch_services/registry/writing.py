"""Writes labeled records and alerts in Avro, behind Schema Registry's header."""

import json
from collections.abc import Iterable
from io import BytesIO

import msgspec

from spanwatch.extras import import_extra
from spanwatch.parsing.codecs import JsonCodec
from spanwatch_services.registry.avro_types import AvroType, avro_type
from spanwatch_services.registry.client import Registry
from spanwatch_services.registry.labeled_avro import labeled_type
from spanwatch_services.settings.settings import Settings


def subject_of(settings: Settings, role: str) -> str:
    """As Confluent's serializers name it by default."""
    return f"{settings.topic(role)}-value"


def output_type(settings: Settings, role: str) -> AvroType:
    """It converts from JSON."""
    if role != "events":
        return labeled_type("text" if settings.raw or settings.logs else settings.text_field)
    from spanwatch.events.alerts import Alert  # It loads numba.

    schema, convert = avro_type(Alert)
    decode = msgspec.json.Decoder(Alert).decode
    return AvroType(schema, lambda line: convert(decode(line)))


class AvroCodec(JsonCodec):
    """It registers the schema at once, so that writing never waits for the registry."""

    def __init__(self, registry: Registry, subject: str, kind: AvroType) -> None:
        fastavro = import_extra("fastavro", "registry", "Avro")
        self._header = b"\0" + registry.register(subject, json.dumps(kind.schema)).to_bytes(4)
        self._schema, self._convert = fastavro.parse_schema(kind.schema), kind.convert
        self._write = fastavro.schemaless_writer

    def encode(self, records: Iterable[bytes]) -> Iterable[bytes]:
        return list(map(self._message, records))

    def _message(self, record: bytes) -> bytes:
        stream = BytesIO()
        stream.write(self._header)
        self._write(stream, self._schema, self._convert(record))
        return stream.getvalue()
