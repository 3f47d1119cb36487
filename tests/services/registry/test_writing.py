"""Labeled records and alerts in Avro."""

import json
from io import BytesIO
from types import SimpleNamespace

import fastavro
import msgspec
import pytest
from confluent_kafka import Message
from hypothesis import given
from hypothesis import strategies as st

from dev.mock_registry import POST, avro_payload
from spanwatch.errors import SpanwatchError
from spanwatch.events.alerts import Alert
from spanwatch_services.preflight.registry import check_registry
from spanwatch_services.registry.avro_types import avro_type
from spanwatch_services.registry.labeled_avro import labeled_type, restored
from spanwatch_services.serve.stories import StoryFeed
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec, output_codec
from tests.services.detector.support_desk import expected, frames

SPAN = {"start": 0, "end": 2, "label": "a", "text": "hi", "confidence": 0.25}
LABELED = labeled_type("body")
SCHEMA = fastavro.parse_schema(LABELED.schema)


@pytest.fixture
def settings(registry):
    return Settings(schema_registry=registry.url, output_format="avro", text_field="body")


def test_any_avro_reader_finds_the_usual_fields_typed(registry, settings, decode):
    record = {"id": 7, "body": "hi", "shop": {"n": 1}, "snapshot": "s", "spans": [SPAN]}
    [message] = output_codec(settings, "labeled").encode([json.dumps(record).encode()])
    [registered] = registry.schemas
    assert registered["subject"] == "spanwatch.labeled-value"
    row = fastavro.schemaless_reader(BytesIO(message[5:]), json.loads(registered["schema"]))
    assert (row["id"], row["body"], row["other"]) == (7, "hi", {"shop": '{"n": 1}'})
    assert SPAN.items() <= row["spans"][0].items()
    assert decode(message) == record


scalars = st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(-1e9, 1e9) | st.text(max_size=3)
spans = st.sampled_from([[SPAN], [SPAN | {"odd": 1}], [SPAN | {"end": 2**63}], [SPAN | {"value": 1.5}]])
values = scalars | spans | st.lists(scalars, max_size=2) | st.dictionaries(st.just("k"), st.lists(scalars))
names = st.sampled_from(["id", "text", "body", "spans", "symbols", "fields", "time", "other", "é"])


@given(st.lists(st.dictionaries(names, values), max_size=4))
def test_no_field_is_lost_whatever_its_type_and_the_bytes_are_fastavros(records):
    payloads = LABELED.encode([json.dumps(record).encode() for record in records])
    rows = [fastavro.schemaless_reader(BytesIO(payload), SCHEMA) for payload in payloads]
    assert [avro_payload(SCHEMA, row) for row in rows] == payloads
    assert list(map(restored, rows)) == records


@pytest.mark.parametrize("number", [0, -1, 63, 64, -64, -65, 2**31, 2**63 - 1, -(2**63)])
def test_a_long_has_fastavros_bytes_where_its_length_changes(number):
    assert avro_type(int).encode([number]) == [avro_payload("long", number)]


def test_alerts_keep_every_field_and_make_stories(settings, decode):
    lines = [json.dumps(alert).encode() for alert in expected(frames(0, 10, loud=(8,)))]
    messages = output_codec(settings, "events").encode(lines)
    read = [msgspec.convert(decode(message), Alert) for message in messages]
    assert read == [msgspec.json.decode(line, type=Alert) for line in lines]
    topic = SimpleNamespace(new_messages=lambda: [Message(value=message) for message in messages])
    stories = StoryFeed(topic, input_codec(settings, "events")).latest(now=0)
    assert {story.id for story in stories} == {alert.story for alert in read}


def test_a_subject_with_another_schema_is_named_by_check_and_at_the_start(registry, settings):
    def findings():
        return [level for level, _ in check_registry(settings, ["classifier"])]

    assert findings() == ["ok", "ok"]
    assert registry.schemas == []
    registry.add(POST, subject="spanwatch.labeled-value")
    registry.is_strict = True
    assert findings() == ["ok", "problem"]
    with pytest.raises(SpanwatchError, match="labeled-value has a schema that ours is not compatible with"):
        output_codec(settings, "labeled")


def test_avro_needs_a_registry():
    with pytest.raises(SpanwatchError, match="set schema_registry"):
        Settings(output_format="avro")
