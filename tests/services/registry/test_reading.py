"""Avro, Protobuf and JSON Schema messages become what the parser reads."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka import Message

from dev.mock_registry import POST, avro_payload
from spanwatch.errors import BadRecord
from spanwatch.parsing import Fields
from spanwatch.parsing.parser import Parser
from spanwatch.records import Span
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import decode_messages, input_codec

NOON = datetime(2024, 3, 7, 12, tzinfo=UTC)


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def test_one_topic_can_mix_schemas_and_plain_json(registry):
    newer = record("Post", text="string", id="long", tags={"type": "array", "items": "string"})
    messages = [
        *registry.avro(POST, [{"id": 1, "text": "one"}] * 50),
        *registry.avro(newer, [{"id": 2, "text": "two", "tags": ["a"]}]),
        *registry.avro("string", ["three"]),
        registry.add({"type": "object"}, "JSON") + b'{"text": "four"}',
        b'{"text": "five"}',
        None,
    ]
    values = input_codec(Settings(schema_registry=registry.url), "test").decode(messages)
    records, refused = Parser().unlabeled_batch(values)
    assert [each.string for each in records[49:]] == ["one", "two", "three", "four", "five"]
    assert json.loads(records[50].body) == {"id": 2, "text": "two", "tags": ["a"]}
    assert [error.reason for error in refused.values()] == ["tombstone"]
    assert registry.requests == 4


@pytest.mark.parametrize("logical", ["timestamp-millis", "timestamp-micros", "local-timestamp-millis", None])
def test_avro_documents_have_nested_text_and_any_kind_of_time(registry, decode, logical):
    schema = record(
        "Ticket",
        id={"type": "string", "logicalType": "uuid"},
        time={"type": "long", "logicalType": logical} if logical else "long",
        body=["null", record("Body", text="string")],
        price={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        blob="bytes",
    )
    time = int(NOON.timestamp()) * (10**6 if logical == "timestamp-micros" else 1000)
    row = {"id": UUID(int=1), "time": time, "body": {"text": "hi"}, "price": Decimal("1.50"), "blob": b"\xff"}
    value, parser = decode(registry.avro(schema, [row])[0]), Parser(Fields(text="body.text"))
    [document] = parser.document_batch([value]).records
    assert (document.text, document.time) == ("hi", NOON.timestamp())
    body = json.loads(parser.unlabeled(value).body)
    assert (body["id"], body["price"], body["blob"]) == (str(UUID(int=1)), "1.50", "/w==")


@pytest.mark.parametrize("is_union", [False, True])
def test_an_avro_schema_can_refer_to_others(registry, decode, is_union):
    span = record("x.Span", start="int", end="int", label="string")
    registry.add(span, subject="span")
    example = record("x.Example", text="string", spans={"type": "array", "items": "x.Span"})
    header = registry.add(example, subject="example", references={"x.Span": "span"})
    if is_union:
        header = registry.add(["null", "x.Example"], references={"x.Example": "example"}) + b"\2"
    whole = record("x.Example", text="string", spans={"type": "array", "items": span})
    payload = avro_payload(whole, {"text": "a b", "spans": [{"start": 0, "end": 1, "label": "x"}]})
    assert Parser().training(decode(header + payload)).spans == [Span(0, 1, "x")]


def test_a_schema_can_be_named_by_guid_and_in_a_header(registry):
    registry.add(POST)
    guid, payload = b"\1" + UUID(int=1).bytes, avro_payload(POST, {"id": 0, "text": "hi"})
    messages = [Message(value=guid + payload), Message(value=payload, headers=[("__value_schema_id", guid)])]
    codec = input_codec(Settings(schema_registry=registry.url), "test")
    assert decode_messages(codec, messages) == [{"id": 0, "text": "hi"}] * 2


def test_bad_messages_are_refused_by_name_and_never_quoted(registry, decode):
    [good] = registry.avro(POST, [{"id": 1, "text": "hunter2"}])
    chain = registry.add(record("Link", next=["null", "Link"]))
    tree = registry.add(record("Tree", children={"type": "array", "items": "Tree"}))
    cases = {
        good[:-1]: "invalid_avro",
        good + b"x": "invalid_avro",
        good[:-1] + b"\xff": "invalid_avro",
        good[:5] + b"\2\xfe\xff\xff\xff\xff\xff\xff\x7f": "invalid_avro",
        b"\0\0\0\1\0" + good[5:]: "unknown_schema",
        registry.add("{") + good[5:]: "unusable_schema",
        registry.add("<x/>", "XSD") + good[5:]: "unusable_schema",
        registry.add("message {", "PROTOBUF") + good[5:]: "unusable_schema",
        registry.avro("long", [7])[0]: "not_an_object",
        tree + b"\2" * 130 + b"\0" * 131: "too_deep",
        chain + b"\2" * 900_000 + b"\0": "too_deep",
    }
    errors = [decode(message) for message in cases]
    assert [error.reason for error in errors] == list(cases.values())
    assert not any("hunter" in error.message for error in errors)
    assert decode(chain + b"\2\0") == {"next": {"next": None}}


COMMON = (
    'syntax = "proto3"; package common; message Span { int32 start = 1; int32 end = 2; string label = 3; }'
)
TICKETS = """
syntax = "proto3";
package desk;
import "common/span.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "confluent/meta.proto";
message Note { string text = 1; }
message Outer {
  message Ticket {
    enum Level { INFO = 0; ERROR = 1; }
    string text = 1 [(confluent.field_meta).doc = "The body"];
    repeated common.Span spans = 2;
    google.protobuf.Timestamp time = 3;
    int64 order_id = 4;
    Level level = 5;
    map<int32, string> tags = 6;
    google.protobuf.Int64Value size = 7;
    optional string stream = 8;
    Ticket parent = 9;
    google.type.Date due = 10;
  }
}
"""


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def test_protobuf_keeps_names_numbers_and_zeros(registry, decode):
    registry.add(COMMON, "PROTOBUF", "span")
    header = registry.add(TICKETS, "PROTOBUF", references={"common/span.proto": "span"})
    assert decode(header + b"\0" + field(1, b"first type")) == {"text": "first type"}
    ticket = b"".join(
        [
            b"\4\2\0",  # Two indexes: 1 and 0.
            field(1, b"a b"),
            field(2, b"\x10\1" + field(3, b"x")),
            field(3, b"\x08\x3c"),
            b"\x20\7\x28\1",
            field(6, b"\x08\2" + field(2, b"two")),
            field(7, b"\x08\5"),
            field(9, b""),
        ]
    )
    assert decode(header + ticket) == {
        "text": "a b",
        "spans": [{"start": 0, "end": 1, "label": "x"}],
        "time": "1970-01-01T00:01:00Z",
        "order_id": 7,
        "level": "ERROR",
        "tags": {"2": "two"},
        "size": 5,
        "parent": {"text": "", "spans": [], "order_id": 0, "level": "INFO", "tags": {}},
    }
    for payload in (b"", b"\2\x0c", b"\2\1", ticket[:-3], b"\0" + field(1, b"\xff")):
        assert decode(header + payload).reason == "invalid_protobuf"

    chance = random.Random(0)
    for _ in range(2000):
        damaged = bytearray(ticket)
        damaged[chance.randrange(len(ticket))] = chance.randrange(256)
        assert isinstance(decode(header + damaged), dict | BadRecord)
