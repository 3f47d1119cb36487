import json

import pytest
from confluent_kafka import Message

from spanwatch_services.classifier.streams import with_topic_as_stream


@pytest.mark.parametrize(
    ("field", "line", "added"),
    [
        ("stream", b'{"text":"a"}', True),
        ("stream", b'{"text":"stream"}', True),
        ("stream", b'{"stream":null,"text":"a"}', True),
        ("stream", b'{"stream":"own"}', False),
        ("stream", rb'{"stre\u0061m":"own"}', False),
        ("app.name", b'{"app":{"name":"own"}}', False),
        ("app.name", b'{"app":{},"name":"own"}', True),
    ],
)
def test_only_a_record_with_no_stream_gets_its_topic(field, line, added):
    [written] = with_topic_as_stream([line], [Message(topic="orders")], field)
    assert json.loads(written) == json.loads(line) | ({field: "orders"} if added else {})
