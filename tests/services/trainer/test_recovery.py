"""Where the trainer's model comes from, after each thing that Kafka or Redis can lose."""

import pytest

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Model
from spanwatch_services.cli.commands import model as commands
from spanwatch_services.errors import Conflict, Outage
from spanwatch_services.kafka import last_commands
from spanwatch_services.model_store.snapshot_store import Pin
from spanwatch_services.model_store.state_store import Progress
from spanwatch_services.trainer import recipe
from tests.services.examples import orders, trained
from tests.services.fake_kafka import FakeCluster
from tests.services.trainer.offline import Offline

RECORDS = orders(40)


@pytest.fixture
def site(fake_redis):
    return Offline()


def assert_learned(site, records, **options):
    assert site.model.counts_digest() == trained(records, **options).counts_digest()
    assert site.snapshots.catalog().entries[-1].records == len(records)


def import_model(site, records, tmp_path):
    trained(records).save(tmp_path / "model")
    commands.import_.__wrapped__(site.kafka.settings, tmp_path / "model", force=True)


def test_a_restart_goes_on_where_redis_stands_even_if_the_group_is_ahead(site, fake_redis):
    site.start().send(RECORDS[:10])
    backup = fake_redis.backup()
    site.send(RECORDS[10:20])
    fake_redis.data = backup
    assert_learned(site.start(), RECORDS[:20])


def test_a_bad_record_is_a_dead_letter_and_its_neighbors_are_learned(site):
    site.start().send([RECORDS[0], b"{", RECORDS[1]])
    assert [(letter.message.offset(), letter.error.reason) for letter in site.letters] == [
        (1, "invalid_json")
    ]
    assert_learned(site, RECORDS[:2])


def test_an_emptied_redis_is_filled_from_memory(site, fake_redis):
    site.start().send(RECORDS[:10])
    site.kafka.expire(before=10)
    fake_redis.data = {}
    with pytest.raises(Conflict):
        site.send(RECORDS[10:20])
    assert_learned(site.resume(), RECORDS[:20])


def test_a_lost_model_is_relearned_with_its_options_and_from_where_it_began(site, fake_redis):
    site.kafka.send(RECORDS[:5])
    site.start(tokens="chars", from_="latest").send([*RECORDS[5:15], b"{"])
    fake_redis.data = {}
    assert_learned(site.start(), RECORDS[5:15], tokens="chars")
    assert len(site.letters) == 1


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda site: site.kafka.expire(before=3), "have been deleted"),
        (lambda site: site.kafka.config.update({"cleanup.policy": "compact"}), "is compacted"),
        (lambda site: site.kafka.logs[0][0].set_key(b"key"), "may be compacted"),
        (lambda site: setattr(site, "kafka", FakeCluster("second", now=9000)), "a topic before this"),
    ],
)
def test_a_lost_model_that_the_topic_cannot_give_back_is_not_replaced(site, fake_redis, harm, reason):
    site.start().send(RECORDS[:10])
    harm(site)
    fake_redis.data = {}
    with pytest.raises(SpanwatchError, match=f"{reason}.*model rebuild --force"):
        site.start()


@pytest.mark.parametrize("topic_id", ["", "second"])
def test_an_unknown_or_a_new_id_makes_nothing_count_twice(site, topic_id):
    site.start().send(RECORDS[:10])
    site.kafka.id = topic_id
    site.start().send(RECORDS[10:20])
    site.kafka.id = topic_id or "first"
    assert_learned(site.start().send(RECORDS[20:30]), RECORDS[:30])
    assert not site.state.head.progress.is_foreign


def test_training_goes_on_in_a_mirror_with_other_offsets(site):
    site.start().send(RECORDS[:10])
    site.kafka = FakeCluster("second").copy_from(site.kafka.send(RECORDS[10:20]), first=4)
    assert_learned(site.start(), RECORDS[:20])
    assert_learned(site.start().send(RECORDS[20:30]), RECORDS[:30])


def test_a_return_to_an_earlier_topic_waits_for_its_id(site):
    first, group = site.start().send(RECORDS[:10]).kafka, site.group
    site.kafka, site.group = FakeCluster("second", name="other"), {}
    site.start().send(RECORDS[10:20])
    site.kafka, site.group, first.id = first, group, ""
    with pytest.raises(Outage):
        site.start()
    first.id = "first"
    assert_learned(site.start().send(RECORDS[20:30]), RECORDS[:30])


def test_an_import_that_redis_loses_is_written_back_or_stops_the_next_trainer(site, fake_redis, tmp_path):
    site.start().send(RECORDS[:10])
    before = fake_redis.backup()
    import_model(site, RECORDS[20:], tmp_path)
    site.resume()
    fake_redis.data = before
    before = fake_redis.backup()
    assert_learned(site.resume().send(RECORDS[10:12]), RECORDS[20:] + RECORDS[10:12])

    fake_redis.data = before
    with pytest.raises(SpanwatchError, match="has lost the `model import`"):
        site.start()
    import_model(site, RECORDS[20:], tmp_path)
    assert_learned(site.start(), RECORDS[20:] + RECORDS[10:12])


@pytest.mark.parametrize("place", ["same", "new group", "mirror", "other", "other, from latest"])
def test_a_backup_goes_on_from_where_it_was_made_if_that_is_in_this_topic(site, fake_redis, tmp_path, place):
    site.start().send(RECORDS[:10])
    commands.export.__wrapped__(site.kafka.settings, tmp_path / "backup")
    site.send(RECORDS[10:20])
    fake_redis.data = {}
    if place != "same":
        site.group = {}
    if place == "mirror":
        site.kafka = FakeCluster("second").copy_from(site.kafka, first=4)
    elif place.startswith("other"):
        site.kafka = FakeCluster("second", now=9000).send(RECORDS[10:20])
    commands.import_.__wrapped__(site.kafka.settings, tmp_path / "backup")
    if place.endswith("latest"):
        assert_learned(site.start(from_="latest"), RECORDS[:10])
    else:
        assert_learned(site.start(), RECORDS[:20])


@pytest.mark.parametrize(("topic_id", "copies"), [("first", 1), ("another deployment's", 0)])
def test_a_pin_goes_to_the_default_broker_only_if_the_model_came_from_there(
    site, monkeypatch, topic_id, copies
):
    site.start().send(RECORDS[:10])
    written = []
    monkeypatch.setattr("spanwatch_services.kafka.cluster.Cluster", lambda _: FakeCluster(topic_id))
    monkeypatch.setattr(last_commands, "read", lambda _: "")
    monkeypatch.setattr(last_commands, "write", lambda _, metadata: written.append(metadata))
    commands.pin.__wrapped__(site.kafka.settings)
    assert len(written) == copies


@pytest.mark.parametrize("loss", ["emptied", "rolled back"])
@pytest.mark.parametrize("trainer", ["running", "restarted"])
def test_a_pin_that_redis_loses_is_written_back_before_any_snapshot(site, fake_redis, loss, trainer):
    good = site.start().send(RECORDS[:10]).snapshots.catalog().wanted()
    site.send(RECORDS[10:20])
    backup = fake_redis.backup()
    site.snapshots.pin(good.id)
    site.resume()
    fake_redis.data = {} if loss == "emptied" else backup
    site.resume() if trainer == "running" else site.start()
    catalog = site.snapshots.catalog()
    assert catalog.pinned == good.id
    if (loss, trainer) == ("emptied", "restarted"):  # Nobody has that snapshot any more.
        assert catalog.wanted() is None
    else:
        assert site.snapshots.load(catalog.wanted()).id == good.id
    site.snapshots.unpin()
    assert site.resume().snapshots.catalog().wanted().records == 20


@pytest.mark.parametrize("partitions", [0, 1, 600])
def test_the_recipe_fits_beside_the_offsets_or_says_that_it_does_not(partitions):
    skipped = dict.fromkeys(range(partitions), 10**9)
    metadata = recipe.encode(Model(), Progress(skipped=skipped), Pin("abc", 5))
    found = recipe.decode([metadata])
    assert len(metadata) < 4000
    assert (found.skipped, found.obstacle) == (({}, recipe.TOO_LONG) if partitions == 600 else (skipped, ""))
    assert found.pin == Pin("abc", 5)


def test_the_recipes_of_the_first_release_are_read():
    assert recipe.decode(["not-replayable"]).obstacle == recipe.FOREIGN
    assert recipe.decode(['{"tokens":"chars","skipped":{"0":7}}']) == recipe.Recipe(
        {"tokens": "chars"}, {0: 7}
    )


def test_snapshots_from_before_a_retraction_go_as_soon_as_no_classifier_needs_them(fake_redis):
    private = {"text": "ring Zebulon Quaxley", "spans": [{"start": 5, "end": 20, "label": "person"}]}
    site = Offline().start().send([*orders(5), private, private])
    pinned = site.snapshots.pin(None)
    site.send(orders(5, seed=1)).send([private | {"retract": True}] * 2)
    assert [entry.records for entry in site.snapshots.catalog().entries] == [pinned.records, 10]
    site.snapshots.unpin()
    site.start().send(orders(5, seed=2))
    assert [entry.records for entry in site.snapshots.catalog().entries] == [10, 15]
    assert len([key for key in fake_redis.data if ":snapshot:" in key]) == 2
