"""A clearly worse snapshot is held back, and retracted records are gone from Redis and from a rebuild."""

import json
import logging

import pytest

from spanwatch import BadModel, Model
from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.commands.model import app as model_commands
from spanwatch_services.model_store.model_files import load_snapshot, save_snapshot
from spanwatch_services.model_store.state_store import Progress
from tests.services.examples import orders, trained
from tests.services.trainer.offline import Offline

RECORDS = orders(700)
GOOD, LATER = RECORDS[:300], RECORDS[300:]
EMPTY = [record | {"spans": []} for record in LATER]


def retracted(records):
    return [record | {"retract": True} for record in records]


def is_held(site):
    gauges = {family.name: family.samples for family in site.trainer._publisher.collect()}
    assert gauges["spanwatch_snapshot_held"][0].value == (site.snapshots.catalog().held is not None)
    return site.snapshots.catalog().held is not None


def test_a_bad_batch_is_held_back_until_it_is_retracted(fake_redis, caplog):
    site = Offline().start().send(GOOD)
    served = site.snapshots.catalog().wanted()
    with caplog.at_level(logging.WARNING):
        site.send(EMPTY)
    catalog = site.snapshots.catalog()
    assert (is_held(site), catalog.wanted()) == (True, served)
    assert catalog.held.score < served.score - 0.05
    assert "model accept" in caplog.text
    assert is_held(site.start())
    assert not is_held(site.send(retracted(EMPTY)))
    assert site.snapshots.catalog().wanted().id == site.model.snapshot().id


def test_a_bad_batch_that_arrives_slowly_is_held_back_too(fake_redis):
    site = Offline().start().send(GOOD)
    served = site.model.snapshot()
    for at in range(0, len(EMPTY), 20):
        if not is_held(site.send(EMPTY[at : at + 20])):
            served = site.model.snapshot()
    assert is_held(site)
    assert site.snapshots.catalog().wanted().id == served.id
    good = site.model.sample(before=len(GOOD))
    assert good.score(served).f1 > 0.9 > 0.7 > good.score(site.model.snapshot()).f1


def test_an_accepted_snapshot_serves_and_later_ones_follow(fake_redis):
    site = Offline().start().send(GOOD)
    with pytest.raises(SpanwatchError, match="no snapshot is held back"):
        site.snapshots.accept(keep=8)
    held = site.send(EMPTY).snapshots.catalog().held
    assert site.snapshots.accept(keep=8).id == site.snapshots.catalog().wanted().id == held.id
    assert not is_held(site.send(EMPTY[:3]))
    assert site.snapshots.catalog().wanted().records == held.records + 3


def test_good_records_and_a_new_label_are_never_held_back(fake_redis):
    site, text = Offline().start(), "coupon SAVE20 please"
    coupon = {"text": text, "spans": [{"start": 7, "end": 13, "label": "coupon"}]}
    for batch in [
        *(RECORDS[at : at + size] for at, size in [(0, 1), (1, 4), (5, 40), (45, 400)]),
        [coupon] * 5,
    ]:
        assert not is_held(site.send(batch))
    assert [span.label for span in site.snapshots.load(site.snapshots.catalog().wanted()).label(text)] == [
        "coupon"
    ]


@pytest.mark.parametrize("settings", [{"window": 400}, {"max_f1_drop": 1}])
def test_a_window_or_the_setting_lets_a_change_through(fake_redis, settings):
    assert not is_held(Offline().start(**settings).send(GOOD).send(EMPTY))


def test_a_held_snapshot_can_be_exported_for_labeling_only(fake_redis, tmp_path):
    site = Offline().start().send(GOOD).send(EMPTY)
    held = site.snapshots.catalog().held
    save_snapshot(site.snapshots.load(site.snapshots.find(held.id[:6])), tmp_path / "held.model")
    assert load_snapshot(tmp_path / "held.model").id == held.id
    with pytest.raises(BadModel, match="can only label"):
        Model.load(tmp_path / "held.model")


def test_redis_keeps_no_word_of_a_retracted_record(fake_redis):
    secret = [{"text": "call Zebulon on 5550123987", "spans": []}] * 2
    site = Offline().start().send(GOOD).send(secret)

    def log():
        return site.state._storage.read(site.state.refresh().log)

    assert b"5550123987" in log()
    site.send(retracted(secret))
    assert b"5550123987" not in log()


def test_a_rebuild_leaves_retracted_records_out_altogether(fake_redis):
    early = retracted(GOOD[-1:])  # It comes before its record, so it takes nothing back.
    site = Offline().start().send(early + GOOD[:100] + EMPTY[:50] + GOOD[:1] + GOOD[100:])
    site.send(retracted(EMPTY[:50] + GOOD[:1]))
    site.state.overwrite(None, Progress())
    assert site.start().model.snapshot().id == trained(GOOD).snapshot().id
    assert [json.loads(letter.message.value()) for letter in site.letters] == early


def test_the_commands_list_export_and_accept_a_held_snapshot(fake_redis, tmp_path, capfd):
    def command(*arguments):
        capfd.readouterr()
        model_commands([*map(str, arguments)], standalone_mode=False)
        return list(map(json.loads, capfd.readouterr().out.splitlines()))

    Offline().start().send(GOOD).send(EMPTY)
    held, served = command("list")
    assert [(entry["held"], entry["in_use"]) for entry in (held, served)] == [(True, False), (False, True)]
    assert held["score"] < served["score"]
    for entry in (held, served):
        command("export", tmp_path / "kept.model", "--snapshot", entry["id"])
        assert load_snapshot(tmp_path / "kept.model").id == entry["id"]
    command("accept")
    assert [entry["id"] for entry in command("list") if entry["in_use"]] == [held["id"]]
