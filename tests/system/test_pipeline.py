"""Training and labeling through real worker processes."""

import json

import msgspec

from spanwatch import Model
from spanwatch.labeling.evaluation import score
from spanwatch.records import Span
from spanwatch_services.local.processes import wait_until
from tests.services.examples import ids, orders, trained, triples, unlabeled
from tests.system.deployment import uses


def spans_of(records):
    return [[Span(*triple) for triple in triples(record)] for record in records]


def test_a_stream_is_learned_as_a_file_is_and_each_test_record_comes_back_once(site):
    training, test = orders(600), orders(400, seed=1)
    site.topics.send("training", training[:300])
    trainer = site.start("trainer", "--batch-size", 50, "--snapshot-interval", 0)
    classifiers = [site.start("classifier"), site.start("classifier")]
    assert site.published(300) == site.snapshots.catalog().entries[0], "the first waits for the backlog"
    assert trainer.stop() == 0
    trainer.start()
    for start in range(300, 600, 100):
        entry = site.teach(training[start : start + 100], total=start + 100)
    expected = trained(training)
    assert site.model().counts_digest() == expected.counts_digest()
    assert entry.id == expected.snapshot().id

    for classifier in classifiers:
        uses(classifier, entry)
        classifier.wait_until(lambda c=classifier: c.metric("spanwatch_active"), "partitions")
    labeled = site.label(unlabeled(test))
    assert score(spans_of(test), spans_of(labeled))["f1"] > 0.9
    assert {record["snapshot"] for record in labeled} == {entry.id}
    wait_until(lambda: sum(c.metric("spanwatch_records_total") for c in classifiers) == 400)
    assert all(c.metric("spanwatch_spans_total", label="address") for c in classifiers)
    assert 0.5 < trainer.metric("spanwatch_running_label_score", label="address", measure="f1") <= 1
    assert [worker.stop() for worker in (trainer, *classifiers)] == [0, 0, 0]
    assert ids(site.topics.records("labeled")) == ids(test)


def test_a_classifier_waits_for_a_model_and_then_follows_new_labels_pins_and_retractions(site):
    probe = [{"id": "probe", "text": "paint it vermilion"}]
    lesson = [probe[0] | {"spans": [{"start": 9, "end": 18, "label": "color"}]}] * 20
    site.topics.send("test", probe)
    classifier = site.start("classifier")
    site.start("trainer").wait_ready()
    classifier.wait_until(lambda: classifier.metric("spanwatch_active"), "partitions")
    assert (classifier.get("/livez"), classifier.get("/readyz")) == ("ok\n", None)
    assert site.topics.messages("labeled") == []

    first = site.teach(orders(50))
    assert site.topics.records("labeled", 1)[0]["id"] == "probe"
    counts = site.model().counts_digest()
    taught = site.teach(lesson, total=70)
    uses(classifier, taught)
    assert triples(site.label([probe[0] | {"id": "taught"}])[0]) == [(9, 18, "color")]

    site.run("model", "pin", first.id[:8])
    uses(classifier, first)
    assert site.label([probe[0] | {"id": "pinned"}])[0]["snapshot"] == first.id
    listed = [json.loads(line) for line in site.run("model", "list").stdout.splitlines()]
    assert [entry["id"] for entry in listed if entry["pinned"]] == [first.id]
    site.run("model", "unpin")
    uses(classifier, taught)

    site.teach([record | {"retract": True} for record in [*lesson, lesson[0]]], total=50)
    assert site.model().counts_digest() == counts
    assert len(site.topics.reasons(1)) == 1


def test_doubtful_records_go_to_review_and_a_corrected_one_goes_back_to_training(site):
    site.start("trainer")
    entry = site.teach(orders(100))
    uses(site.start("classifier", "--review-below", "0.9"), entry)
    odd = [{"id": f"odd{n}", "text": f"zq {n} Xylo 77 blorp, 3 Wug {n}1234"} for n in range(20)]
    labeled = site.label(unlabeled(orders(50)) + odd)
    doubtful = [r for r in labeled if any(span["confidence"] < 0.899 for span in r["spans"])]
    review = [json.loads(line) for line in site.run("tail", "review", "--no-follow").stdout.splitlines()]
    assert 0 < len(doubtful) <= len(review) < len(labeled)
    assert set(ids(doubtful)) <= set(ids(review))
    corrected = review[0] | {"spans": [{"start": 0, "end": len(review[0]["text"]), "label": "noise"}]}
    site.run("send", "training", "-", input=json.dumps(corrected))
    site.published(101)
    assert site.model().summary()["labels"]["noise"] == 1


def test_a_model_file_needs_no_redis_and_the_input_keeps_its_shape(site, orders_model):
    site.env["SPANWATCH_REDIS"] = "unix:///nonexistent/redis.sock"
    site.start("classifier", "--model", orders_model, "--text-field", "log.line", "--fields")
    truth = orders(1)[0]
    sent = {"log": {"line": truth["text"]}, "spans": "mine", "host": "a"}
    headers = [("trace", b"\xff\x00"), ("trace", None)]
    site.topics.send("test", [sent], key=b"\xfe", headers=headers)
    [message] = site.topics.messages("labeled", 1)
    record = json.loads(message.value())
    assert (message.key(), message.headers()) == (b"\xfe", headers)
    assert (record["log"], record["host"], record["input_spans"]) == (sent["log"], "a", "mine")
    assert triples(record) == triples(truth)
    assert record["fields"].keys() == {span["label"] for span in truth["spans"]}
    assert record["template"] != truth["text"]


def test_sigterm_under_a_backlog_finishes_the_batch_and_a_restart_does_the_rest(site, orders_model):
    records = [{"id": n, "text": "ship to 9 Elm Ave"} for n in range(20_000)]
    site.topics.send("test", records)
    classifier = site.start("classifier", "--model", orders_model, "--batch-size", 200)
    classifier.wait_until(lambda: classifier.metric("spanwatch_records_total"), "a first batch")
    assert classifier.stop() == 0
    assert 0 < len(site.topics.messages("labeled")) < len(records)
    site.start("classifier", "--model", orders_model)
    assert ids(site.topics.records("labeled", len(records))) == ids(records)


def test_symbols_are_labeled_as_the_library_labels_them(site, tmp_path):
    model = Model()
    model.learn_batch([(["to", city, "é"], [(1, 2, "city")]) for city in ("Oslo", "Rome", ",")] * 10)
    model.save(tmp_path / "a.model")
    site.start("classifier", "--model", tmp_path / "a.model")
    lists = [["to", "Oslo"], [], ["", "to", ",", "]"]]
    labeled = site.label([{"id": n, "symbols": symbols} for n, symbols in enumerate(lists)])
    expected = msgspec.to_builtins(model.label_batch(lists))
    assert expected[0]
    assert [record["spans"] for record in labeled] == expected


def test_a_window_and_a_cap_reach_the_model_and_a_trainer_with_other_options_is_refused(site):
    records = orders(400)
    trainer = site.start("trainer", "--window", 200, "--max-counters", 5000)
    expected = trained(records, window=200, max_counters=5000)
    site.topics.send("training", records)
    wait_until(lambda: (e := site.snapshots.catalog().wanted()) and e.id == expected.snapshot().id)
    assert trainer.metric("spanwatch_model_max_counters") == 5000
    assert trainer.metric("spanwatch_model_counters") == expected.counters
    assert trainer.metric("spanwatch_model_evicted_counters") == expected.summary()["evicted"]
    assert "has tokens=words, not chars" in site.refusal("trainer", "--tokens", "chars")
