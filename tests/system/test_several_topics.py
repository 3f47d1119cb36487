"""A list of input topics, or a pattern, under the same delivery promise as one topic."""

import json

import pytest
from confluent_kafka import Producer

from spanwatch_services.local.processes import wait_until
from tests.services.detector.support_desk import FIRST, FRAME, expected, frames
from tests.system.test_detector import closes
from tests.system.test_loop import OnlyCopier, copied, numbers, start  # noqa: F401 (a fixture)


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_members_share_a_list_of_topics_and_copy_each_record_once(start, topics, delivery):  # noqa: F811
    topics.create("other", 2)
    options = {"test_topic": f"{topics['test']}, {topics['other']}", "delivery": delivery}
    first = start(**options)
    topics.send("test", numbers(0, 100))
    topics.send("other", numbers(100, 300))
    second = start(**options)
    wait_until(lambda: len(first.owned) == len(second.owned) == 3)
    topics.send("other", numbers(300, 400))
    copied(topics, 400)
    first.halt()
    topics.send("test", numbers(400, 500))
    topics.send("other", numbers(500, 600))
    assert copied(topics, 600) == list(range(600))


def test_a_pattern_follows_topics_as_they_come_and_go_and_skips_our_own(start, topics):  # noqa: F811
    options = {"test_topic": f"^{topics.name}", "from_": "latest"}
    topics.send("test", numbers(-50, 0))
    topics.send("training", numbers(-100, -50))
    service = start(**options)
    wait_until(lambda: len(service.owned) == 4)
    topics.send("test", numbers(0, 100))
    topics.create("added", 2)
    topics.send("added", numbers(100, 200))
    copied(topics, 200)

    topics.recreate("added", 2)
    topics.send("added", numbers(200, 400))
    copied(topics, 400)
    topics.delete("added")
    topics.send("test", numbers(400, 500))
    copied(topics, 500)

    service.halt()
    topics.create("while-stopped")
    topics.send("while-stopped", numbers(500, 600))
    start(**options)
    assert copied(topics, 600) == list(range(600))


def test_one_member_of_a_single_service_reads_all_the_topics(start, topics):  # noqa: F811
    topics.create("other", 2)
    members = [start(OnlyCopier, test_topic=f"^{topics.name}") for _ in range(2)]
    topics.send("other", numbers(0, 100))
    wait_until(lambda: all(member.loop.group.partitions for member in members))
    wait_until(lambda: sorted(len(member.owned) for member in members) == [0, 6])
    copied(topics, 100)
    max(members, key=lambda member: len(member.owned)).halt()
    topics.send("test", numbers(100, 200))
    assert copied(topics, 200) == list(range(200))


def test_a_detector_gains_a_topic_in_mid_frame_and_takes_topics_as_streams(site, topics):
    documents = frames(0, 16, loud=(8, 14))
    for role in ("app-a", "app-b", "events", "frames"):
        topics.create(role)
    flags = ["--frame", "1h", "--topic-as-stream", "--documents-topic"]
    sent = []

    def send(role, some):
        bare = [{key: value for key, value in each.items() if key != "stream"} for each in some]
        topics.send(role, bare)
        sent.extend(each | {"stream": topics[role]} for each in bare)

    send("app-a", documents[:330])
    detector = site.start("detector", *flags, topics["app-a"], "--grace", "10m")
    topics.messages("frames", at_least=7)  # It has saved the six open frames, and a checkpoint.
    detector.kill()

    for hour in range(5, 16):
        some = documents[max(330, hour * 60) : (hour + 1) * 60]
        send("app-a" if hour % 2 else "app-b", some)
    detector = site.start("detector", *flags, f"^{topics.name}.app-", "--grace", "2s")
    closes(detector, 16)
    assert topics.reasons() == []
    alerts = topics.records("events")
    assert alerts == expected(sent)
    assert any(topics["app-b"] in alert["streams"] for alert in alerts)

    detector.kill()
    topics.send("app-b", [{"text": "again", "time": FIRST + 16 * FRAME}] * 5)
    closes(site.start("detector", *flags, f"{topics['app-a']},{topics['app-b']}", "--grace", "2s"), 17)
    assert topics.reasons() == []


def test_commands_know_a_list_and_a_pattern(site, topics, orders_model):
    both = ["--test-topic", f"{topics['a']},{topics['b']}"]
    assert f"created {topics['b']}" in site.run("topics", *both).stdout
    topics.send("a", [b"one"], headers=[("__value_schema_id", b""), ("trace", b"7")])
    topics.send("b", [b"two caf\xe9"])
    site.start("classifier", *both, "--raw", "--topic-as-stream", "--model", orders_model)
    streams = {record["text"]: record["stream"] for record in topics.records("labeled", 2)}
    assert streams == {"one": topics["a"], "two caf\ufffd": topics["b"]}
    assert [("trace", b"7")] in [message.headers() for message in topics.messages("labeled")]

    topics.send("test", [{"n": 1}])
    shown = site.run("tail", f"^{topics.name}.(test|a|labeled)$", "--no-follow").stdout
    assert sorted(shown.splitlines()) == ["one", json.dumps({"n": 1})]
    findings = site.run("check", "classifier", *both, "--model", orders_model).stdout
    assert f"{topics['b']} has 4 partition(s)" in findings
    assert "0 offsets behind" in findings
    assert "no topic matches" in site.refusal("classifier", "--test-topic", f"^{topics.name}.none")
    assert "name the one" in site.refusal("send", "test", "--dead-letters", *both)


@pytest.mark.parametrize("how", ["listed", "alone", "beside a new topic of the old name"])
def test_a_copy_under_another_name_goes_on_where_its_original_was_left(start, topics, how):  # noqa: F811
    topics.create("other", 2)
    others = [] if how == "alone" else [topics["other"]]
    service = start(test_topic=",".join([topics["test"], *others]))
    topics.send("test", numbers(0, 100))
    copied(topics, 100)
    service.halt()
    topics.send("test", numbers(100, 200))
    topics.create("mirror", 4)
    for partition in range(4):  # Its offsets are other ones, too.
        topics.send("mirror", [b"gone"], partition=partition, timestamp=1)
        topics.expire("mirror", 1, partition)
    producer = Producer(topics.config)
    for each in topics.messages("test"):
        producer.produce(
            topics["mirror"], each.value(), partition=each.partition(), timestamp=each.timestamp()[1]
        )
    assert producer.flush(60) == 0
    if how.startswith("beside"):
        topics.recreate("test", 4)
        others.append(topics["test"])
    members = [start(test_topic=",".join([topics["mirror"], *others])) for _ in range(2)]
    wait_until(lambda: all(member.owned for member in members))
    topics.send("mirror", numbers(200, 300))
    assert copied(topics, 300) == list(range(300))
