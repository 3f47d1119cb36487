"""Workers on topics that Confluent's own serializers write and read, with a real Schema Registry."""

import json
from datetime import datetime

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.type.expr_pb2 import Expr

from dev.mock_registry import POST, MockRegistry
from dev.registry_server import RegistryServer
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.serve.review import ReviewSource
from spanwatch_services.settings.settings import Settings
from tests.services.detector.support_desk import expected, frames
from tests.services.examples import orders
from tests.system.test_detector import closes

JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Post", "type": "object"}
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with RegistryServer(tmp_path_factory.mktemp("registry")) as server:
        yield server


@pytest.fixture
def client(registry, site):
    site.env["SPANWATCH_SCHEMA_REGISTRY"] = registry.url
    return SchemaRegistryClient({"url": registry.url})


def value_of(topic):
    return SerializationContext(topic, MessageField.VALUE)


def avro(client, topic, records, **fields):
    schema = {"type": "record", "name": "Row", "fields": [{"name": k, "type": v} for k, v in fields.items()]}
    serializer = AvroSerializer(client, json.dumps(schema), conf=BY_TOPIC)
    return [serializer(record, value_of(topic)) for record in records]


def read(client, topics, role, count=0):
    deserializer = AvroDeserializer(client, conf=BY_TOPIC)
    return [deserializer(message.value(), value_of(topics[role])) for message in topics.messages(role, count)]


def test_labeling_learns_from_avro_reads_all_three_formats_and_writes_avro(site, topics, client, registry):
    parts = [{"name": "start", "type": "int"}, {"name": "end", "type": "int"}]
    span = {"type": "record", "name": "Span", "fields": [*parts, {"name": "label", "type": "string"}]}
    *examples, unseen = orders(201)
    site.start("trainer")
    site.teach(
        avro(client, topics["training"], examples, text="string", spans={"type": "array", "items": span})
    )

    text = unseen["text"]
    as_json = JSONSerializer(json.dumps(JSON_SCHEMA), client, conf=BY_TOPIC)
    proto = 'syntax = "proto3"; message Post { string expression = 1; }'
    proto_id = client.register_schema(topics["proto"], Schema(proto, "PROTOBUF"))
    messages = [
        *avro(client, topics["test"], [{"expression": text}], expression="string"),
        as_json({"expression": text}, value_of(topics["json"])),
        b"\0%b\0%b" % (proto_id.to_bytes(4), Expr(expression=text).SerializeToString()),
        ProtobufSerializer(Expr, client, BY_TOPIC)(Expr(expression=text), value_of(topics["descriptor"])),
        b"\0\0\1\0\0abc",
    ]
    topics.send("test", messages)
    flags = ["--text-field", "expression", "--output-format", "avro", "--review-below", "1"]
    site.start("classifier", *flags)
    assert topics.reasons(1) == ["unknown_schema"]
    labeled = read(client, topics, "labeled", 4)
    shown = list(map(json.loads, site.run("tail", "labeled", "--no-follow").stdout.splitlines()))
    assert len(labeled) == len(shown) == 4
    for record in labeled + shown:
        assert record["expression"] == text
        assert [{key: span[key] for key in ("start", "end", "label")} for span in record["spans"]] == unseen[
            "spans"
        ]
    assert "labeled-value has our schema" in site.run("check", "classifier", *flags).stdout

    topics.send("review", [topics.messages("labeled")[0].value()])
    ours = {"name": topics.name, "kafka": topics.address, "schema_registry": registry.url}
    settings = Settings(**ours, text_field="expression")
    review = ReviewSource(settings, None, lambda: Cluster(settings))
    review.refresh()
    assert [record.string for record in review.records.values()] == [text]


def test_the_detector_reads_avro_and_writes_its_alerts_in_avro(site, topics, client):
    site.run("topics")
    flags = ["--output-format", "avro"]
    assert "events-value can take our schema" in site.run("check", "detector", *flags).stdout
    documents = [{"text": each["text"], "time": each["time"]} for each in frames(0, 10, loud=(8,))]
    rows = [each | {"time": datetime.fromisoformat(each["time"])} for each in documents]
    time = {"type": "long", "logicalType": "timestamp-millis"}
    topics.send("documents", avro(client, topics["documents"], rows, text="string", time=time), partition=0)
    closes(site.start("detector", "--frame", "1h", "--grace", "2s", *flags), 10)
    found = [(alert["id"], alert["p_value"]) for alert in read(client, topics, "events")]
    assert found == [(alert["id"], alert["p_value"]) for alert in expected(documents)]


def test_a_registry_that_is_down_holds_records_back_and_makes_no_dead_letters(site, topics, orders_model):
    with MockRegistry(user="ann:hunter2") as registry:
        flags = ["--schema-registry", registry.url.replace("//", "//ann:hunter2@"), "--model", orders_model]
        classifier = site.start("classifier", *flags).wait_ready()
        registry.failure = 503, {"error_code": 50003, "message": "hunter2 has no leader"}
        topics.send("test", registry.avro(POST, [{"id": n, "text": "to Oslo"} for n in range(100)]))
        classifier.wait_until(
            lambda: classifier.metric("spanwatch_recoveries_total", cause="registry") > 2, "it"
        )
        assert not classifier.ready
        assert classifier.metric("spanwatch_dependency_up", dependency="registry") == 0
        assert "problem Schema Registry at" in site.run("check", "classifier", *flags, check=False).stdout

        registry.failure = None
        assert sorted(record["id"] for record in topics.records("labeled", 100)) == list(range(100))
        assert topics.reasons() == []
        classifier.wait_ready()
        assert "HTTP 503: *** has no leader" in classifier.log
        assert "hunter2" not in classifier.log
