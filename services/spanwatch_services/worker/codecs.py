"""The message format of each topic, by the settings."""

from collections.abc import Sequence

from confluent_kafka import Message

from spanwatch.parsing.codecs import Codec, JsonCodec, RawTextCodec, Value
from spanwatch_services.kafka.dead_letters import SCHEMA_ID, headers_of
from spanwatch_services.registry.client import Registry
from spanwatch_services.registry.reading import RegistryCodec
from spanwatch_services.registry.writing import AvroCodec, output_type, subject_of
from spanwatch_services.settings.groups.topics import SUBSCRIBED
from spanwatch_services.settings.settings import Settings


def input_codec(settings: Settings, role: str | None) -> Codec:
    """For a topic that is read. One that holds spans or alerts is never raw text."""
    is_raw = (settings.raw and role in SUBSCRIBED) or (settings.logs and role == "test")
    text_field = settings.input_fields().input_text
    plain = RawTextCodec(text_field) if is_raw else JsonCodec()
    return RegistryCodec(Registry(settings), plain, text_field) if settings.schema_registry else plain


def output_codec(settings: Settings, role: str) -> Codec:
    """For labeled records, records for review, or alerts."""
    if settings.output_format == "avro":
        return AvroCodec(Registry(settings), subject_of(settings, role), output_type(settings, role))
    return JsonCodec()


def decode_messages(codec: Codec, messages: Sequence[Message]) -> Sequence[Value]:
    if isinstance(codec, RegistryCodec):
        return codec.decode(list(map(_with_schema_id, messages)))
    return codec.decode([message.value() for message in messages])


def _with_schema_id(message: Message) -> bytes | None:
    """A producer may put in a header what would otherwise start the value."""
    value = message.value()
    for name, schema_id in headers_of(message):
        if name == SCHEMA_ID and schema_id and value is not None:
            return bytes(schema_id + value)
    return value
