"""Writes labeled records and alerts in Avro, behind Schema Registry's header."""

import json
from collections.abc import Iterable

import msgspec

from spanwatch.parsing.codecs import JsonCodec
from spanwatch_services.registry.avro_types import AvroType, avro_type
from spanwatch_services.registry.client import Registry
from spanwatch_services.registry.labeled_avro import labeled_type
from spanwatch_services.settings.settings import Settings


def subject_of(settings: Settings, role: str) -> str:
    """As Confluent's serializers name it by default."""
    return f"{settings.topic(role)}-value"


def output_type(settings: Settings, role: str) -> AvroType:
    """It encodes JSON."""
    if role != "events":
        return labeled_type("text" if settings.raw or settings.logs else settings.text_field)
    from spanwatch.events.alerts import Alert  # It loads numba.

    alert = avro_type(Alert)
    decode = msgspec.json.Decoder(Alert).decode
    return AvroType(alert.schema, lambda lines: alert.encode(list(map(decode, lines))))


class AvroCodec(JsonCodec):
    """It registers the schema at once, so that writing never waits for the registry."""

    def __init__(self, registry: Registry, subject: str, kind: AvroType) -> None:
        self._header = b"\0" + registry.register(subject, json.dumps(kind.schema)).to_bytes(4)
        self._encode = kind.encode

    def encode(self, records: Iterable[bytes]) -> Iterable[bytes]:
        return [self._header + payload for payload in self._encode(list(records))]
