"""Each bad record gives one dead letter, and the stream goes on."""

import json

from spanwatch_services.local.processes import wait_until
from tests.services.examples import ids, orders, unlabeled

UNREADABLE = {
    "tombstone": None,
    "empty": b"",
    "invalid_json": b"hunter2 is no JSON",
    "invalid_utf8": b'{"text": "hunter2 \xff"}',
    "lone_surrogate": b'{"text": "hunter2 \\ud800", "spans": []}',
    "not_a_number": b'{"text": "hunter2", "spans": [], "x": NaN}',
    "too_deep": b'{"text": "hunter2", "spans": [], "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    "schema_registry": b'\x00\x00\x00\x00\x07{"text": "hunter2"}',
    "not_an_object": b'["hunter2"]',
    "wrong_type": b'{"text": ["hunter2"], "spans": []}',
    "missing_text": b'{"body": "hunter2", "spans": []}',
}


def spans(*edges):
    return {"text": "hunter2 b c d", "spans": [{"start": a, "end": b, "label": "x"} for a, b in edges]}


def test_both_services_dead_letter_unreadable_messages_with_their_bytes(site):
    workers = [site.start("trainer"), site.start("classifier")]
    for role in ("training", "test"):
        site.topics.send(role, UNREADABLE.values(), partition=0, key=b"\xfe", headers=[("h", b"\xff")])
    site.topics.send("training", [{"text": "hunter2"}, spans((0, 9), (8, 13)), spans((0, 99)), spans((3, 3))])
    site.teach([*orders(5), spans((1, 4))])
    assert len(site.label(unlabeled(orders(3)))) == 3

    letters = site.topics.messages("dead-letters", 2 * len(UNREADABLE) + 4)
    assert len(letters) == 2 * len(UNREADABLE) + 4
    for letter in letters:
        headers = dict(letter.headers())
        if (offset := int(headers["spanwatch.error.offset"])) < len(UNREADABLE):
            reason, value = list(UNREADABLE.items())[offset]
            assert headers["spanwatch.error.reason"].decode() == reason
            assert (letter.key(), letter.value(), headers["h"]) == (b"\xfe", value, b"\xff")
    assert {"missing_spans", "crossing_spans"} < set(site.topics.reasons())
    assert workers[0].metric("spanwatch_model_moved_edges") == 2
    for worker in workers:
        assert worker.metric("spanwatch_dead_letters_total", reason="tombstone") == 1
        assert "hunter2" not in worker.log + worker.get("/metrics")


def test_a_header_name_that_is_not_utf8_stops_nothing(site, orders_model):
    site.start("classifier", "--model", orders_model)
    site.topics.send("test", [{"id": 1, "text": "a"}, b"{"], headers=[(b"\xff", b"1")])
    assert ids(site.topics.records("labeled", 1)) == [1]
    assert site.topics.reasons(1) == ["invalid_json"]


def test_a_flood_is_loud_and_its_dead_letters_are_replayed_once_after_the_fix(site, orders_model):
    records = [{"id": record["id"], "body": record["text"]} for record in orders(100)]
    site.topics.send("test", records)
    mistaken = site.start("classifier", "--model", orders_model)
    mistaken.wait_until(lambda: mistaken.metric("spanwatch_dead_letter_flood"), "the flood metric")
    assert "NEARLY EVERY RECORD IS A DEAD LETTER, most often for missing_text" in mistaken.log
    assert len(mistaken.log.splitlines()) < 20
    site.topics.messages("dead-letters", 100)
    shown = json.loads(site.run("tail", "dead-letters", "-n", 1).stdout)
    assert (shown["reason"], shown["topic"]) == ("missing_text", site.topics["test"])
    assert json.loads(shown["value"]) in records
    mistaken.stop()

    site.start("classifier", "--model", orders_model, "--text-field", "body")
    assert "sent 100 dead letters" in site.run("send", "test", "--dead-letters").stderr
    assert "sent 0 dead letters" in site.run("send", "test", "--dead-letters").stderr
    labeled = site.topics.messages("labeled", 100)
    assert ids(json.loads(message.value()) for message in labeled) == ids(records)
    assert not any(message.headers() for message in labeled)


def test_an_output_too_large_for_its_topic_is_a_dead_letter_that_can_be_replayed(site, orders_model):
    site.topics.recreate("labeled", config={"max.message.bytes": "20000"})
    text = " ".join(record["text"] for record in orders(200))
    records = [{"id": 0, "text": text[:15_000]}, {"id": 1, "text": text * 3}, {"id": 2, "text": "small"}]
    site.topics.send("test", records, partition=0)
    classifier = site.start("classifier", "--model", orders_model)
    assert ids(site.topics.records("labeled", 1)) == [2]
    assert site.topics.reasons(2) == ["output_too_large"] * 2
    assert [bool(letter.value()) for letter in site.topics.messages("dead-letters")] == [True, False]

    site.topics.recreate("labeled")
    classifier.restart()
    site.run("send", "test", "--dead-letters")
    assert ids(site.topics.records("labeled", 2)) == [0, 1]


def test_redact_keeps_text_out_of_everything_that_is_written(site, orders_model):
    record = orders(1)[0]
    site.start("classifier", "--model", orders_model, "--redact")
    site.topics.send("test", [record, {"body": record["text"]}])
    [labeled] = site.topics.records("labeled", 1)
    assert labeled.keys() == {"id", "spans", "snapshot"}
    assert labeled["spans"] == record["spans"]
    [letter] = wait_until(lambda: site.topics.messages("dead-letters"))
    assert (letter.value(), dict(letter.headers())["spanwatch.error.omitted"]) == (b"", b"redacted")
