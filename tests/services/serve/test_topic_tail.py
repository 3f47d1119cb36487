"""A page gets each message of a topic once."""

from spanwatch_services.serve.topic_tail import TopicTail
from tests.services.fake_kafka import FakeCluster


class Site:
    def __init__(self):
        self.recreate("first")
        self._tail = TopicTail(lambda: self.kafka, self.kafka.name, latest=100)

    def recreate(self, topic_id):
        self.kafka = FakeCluster(topic_id)
        self.kafka.describe = lambda name: self.kafka.topic

    def after(self, *values):
        self.kafka.send(values)
        return [message.value() for message in self._tail.new_messages()]


def test_an_id_that_is_unknown_for_a_while_repeats_nothing():
    site = Site()
    assert site.after(b"a") == [b"a"]
    site.kafka.id = ""
    assert site.after(b"b") == [b"b"]
    site.kafka.id = "first"
    assert site.after(b"c") == [b"c"]


def test_a_recreated_topic_is_read_from_its_start():
    site = Site()
    site.after(b"a")
    site.kafka.id = ""
    site.after()
    site.recreate("second")
    assert site.after(b"b", b"c") == [b"b", b"c"]
    site.recreate("")  # Only its length gives it away.
    assert site.after(b"d") == [b"d"]
