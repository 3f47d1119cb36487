"""One fault at a time. Afterwards the counts are those of a run with no fault."""

import json
import time
from contextlib import closing

import pytest

from dev.kafka_server import KafkaServer
from spanwatch_services.local.processes import wait_until
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.model_store.state_store import Progress, StateStore
from tests.services.examples import ids, orders, trained, unlabeled
from tests.system.deployment import Deployment, uses
from tests.system.lossy_proxy import LossyProxy
from tests.system.topics import Topics

RECORDS = orders(200)


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def site(topics, redis, run, start_worker):
    """A deployment with a Redis of its own, to harm."""
    site = Deployment(topics, redis.url, run, start_worker)
    site.env["SPANWATCH_CONNECT_TIMEOUT"] = "3"
    return site


def learn(site, start, stop):
    return site.teach(RECORDS[start:stop], total=stop)


def assert_learned(site, count):
    site.published(count)
    assert site.model().counts_digest() == trained(RECORDS[:count]).counts_digest()


def recovers(worker, harm):
    """Does harm, and waits for the worker to notice."""
    before = worker.metric("spanwatch_recoveries_total")
    harm()
    worker.wait_until(lambda: worker.metric("spanwatch_recoveries_total") > before, "a recovery")


def test_redis_slow_full_rolled_back_and_emptied_under_running_workers(site, redis):
    trainer, classifier = site.start("trainer"), site.start("classifier")
    uses(classifier, learn(site, 0, 40))
    client = site.storage.client

    recovers(trainer, lambda: (redis.freeze(), site.topics.send("training", RECORDS[40:60])))
    classifier.wait_until(lambda: not classifier.metric("spanwatch_dependency_up", dependency="redis"), "it")
    assert len(site.label(unlabeled(orders(5, seed=1)))) == 5
    assert classifier.get("/readyz")
    assert (trainer.get("/livez"), trainer.get("/readyz")) == ("ok\n", None)
    redis.thaw()
    assert_learned(site, 60)

    client.config_set("maxmemory", 1)
    site.topics.send("training", RECORDS[60:80])
    trainer.wait_until(lambda: "is full" in trainer.log, "a word about memory")
    client.config_set("maxmemory", 0)
    assert_learned(site, 80)

    client.save()
    learn(site, 80, 100)
    recovers(trainer, lambda: (redis.kill(), redis.start()))
    assert_learned(site, 100)

    site.topics.expire("training", before=100)
    recovers(trainer, client.flushall)
    assert_learned(site, 100)
    uses(classifier, learn(site, 100, 120))
    assert_learned(site, 120)


def test_a_redis_that_cannot_write_its_disk_holds_training_until_it_can(site, redis):
    trainer, client = site.start("trainer"), site.storage.client
    learn(site, 0, 40)
    obstacle = redis.directory / "dump.rdb"
    obstacle.mkdir()
    client.config_set("save", "3600 1")
    client.bgsave()
    wait_until(lambda: client.info("persistence")["rdb_last_bgsave_status"] == "err")
    recovers(trainer, lambda: site.topics.send("training", RECORDS[40:60]))
    assert "MISCONF" in trainer.log
    obstacle.rmdir()
    client.save()
    assert_learned(site, 60)


def test_a_commit_whose_reply_is_lost_counts_once(site, redis):
    with closing(LossyProxy(redis.port)) as proxy:
        trainer = site.start("trainer", "--redis", proxy.url)
        learn(site, 0, 20)
        for stop, request in ((40, b"EVALSHA"), (60, b"PERSIST")):
            proxy.lose_reply_to = request
            site.topics.send("training", RECORDS[stop - 20 : stop])
            wait_until(lambda: proxy.lose_reply_to is None, "a lost reply")
            assert_learned(site, stop)
        assert trainer.metric("spanwatch_recoveries_total", cause="redis") == 1
        assert site.snapshots.load(learn(site, 60, 80)).records == 80


@pytest.mark.parametrize("cause", ["emptied", "damaged"])
def test_a_rebuild_publishes_nothing_until_it_has_caught_up(site, cause, tmp_path):
    site.topics.send("training", [b"bad"])
    trainer = site.start("trainer", "--batch-size", 20, "--snapshot-interval", 0, "--keep-snapshots", 100)
    learn(site, 0, 200)
    trainer.stop()
    began = time.time()
    if cause == "emptied":
        site.storage.client.flushall()
    else:
        site.storage.client.hset(site.storage.key(StateStore(site.storage).refresh().log.key), 0, b"junk")
        assert "model rebuild" in site.refusal("trainer")
        site.run("model", "rebuild")
        assert "being rebuilt" in site.refusal("model", "export", tmp_path / "half.model")
    trainer.start()
    new = wait_until(lambda: [entry for entry in site.snapshots.catalog().entries if entry.time > began])
    assert [entry.records for entry in new] == [200]
    assert_learned(site, 200)
    assert site.topics.reasons() == ["invalid_json"]
    assert "relearning leaves out records (invalid_json)" in trainer.log


def test_records_that_a_rebuild_with_other_options_refuses_are_dead_letters(site):
    halves = [{"start": 0, "end": 2, "label": "a"}, {"start": 2, "end": 4, "label": "b"}]
    trainer = site.start("trainer", "--tokens", "chars")
    site.teach([{"text": "abcd", "spans": halves}, RECORDS[0]])
    trainer.stop()
    site.run("model", "rebuild")
    site.start("trainer", "--tokens", "words")
    site.published(1)
    assert site.topics.reasons() == ["spans_share_token"]


def test_a_rebuild_keeps_the_options_and_can_drop_a_window(site):
    trainer = site.start("trainer", "--window", "400", "--max-counters", "50000")
    site.teach(RECORDS[:3])
    trainer.stop()
    assert "window=400" in site.refusal("trainer", "--window", "0")
    site.run("model", "rebuild")
    shown = json.loads(site.run("model", "show").stdout)
    assert (shown["records"], shown["window"], shown["max_counters"]) == (0, 400, 50_000)
    site.start("trainer", "--window", "0")
    site.teach(RECORDS[3:5], total=5)
    assert (site.model().options.window, site.model().options.max_counters) == (None, 50_000)


def test_a_lost_model_is_not_replaced_by_part_of_itself_unless_asked(site):
    trainer = site.start("trainer")
    learn(site, 0, 50)
    trainer.stop()
    site.topics.expire("training", before=30)
    site.storage.client.flushall()
    assert "can't be relearned whole" in site.refusal("trainer")
    assert "would lose part of the model" in site.refusal("model", "rebuild")
    site.run("model", "rebuild", "--force")
    trainer.start()
    site.published(20)


def test_a_lost_model_is_relearned_with_its_own_options(site):
    trainer = site.start("trainer", "--tokens", "chars")
    site.teach(RECORDS[:20])
    assert trainer.stop() == 0
    site.storage.client.flushall()
    site.start("trainer")
    site.published(20)
    assert site.model().options.tokens == "chars"


def test_a_lost_model_is_relearned_from_where_it_began_and_a_rebuild_from_the_start(site):
    site.topics.send("training", RECORDS[:20])
    trainer = site.start("trainer", "--from", "latest")
    trainer.wait_until(lambda: "from offsets" in trainer.log, "a starting point")
    site.teach(RECORDS[20:50], total=30)
    assert trainer.stop() == 0
    site.storage.client.flushall()
    site.start("trainer", "--from", "2100-01-01T00:00:00Z")
    site.published(30)
    site.run("model", "rebuild")
    assert_learned(site, 50)


def test_a_half_rebuilt_model_is_not_finished_on_another_topic(site):
    half = Progress("another topic's id", {0: 5}, rebuild_until={0: 20})
    StateStore(site.storage).create(trained(RECORDS[:5]), half)
    assert "half rebuilt" in site.refusal("trainer")
    assert site.snapshots.catalog().entries == []


def test_a_lost_imported_model_is_not_replaced_by_the_topics_records_alone(site, orders_model):
    site.run("model", "import", orders_model)
    trainer = site.start("trainer")
    site.teach(RECORDS[:5], total=205)
    trainer.stop()
    site.storage.client.flushall()
    assert "never did" in site.refusal("trainer")
    site.run("model", "rebuild", "--force")
    trainer.start()
    site.published(5)


def test_a_standby_takes_over_from_a_trainer_that_freezes_and_from_one_that_dies(site):
    trainers = [site.start("trainer").wait_ready(), site.start("trainer").wait_ready()]

    def active():
        [one] = wait_until(
            lambda: len(found := [t for t in trainers if t.metric("spanwatch_active")]) == 1 and found
        )
        return one

    learn(site, 0, 50)
    frozen = active()
    frozen.freeze()
    learn(site, 50, 100)
    frozen.thaw()
    learn(site, 100, 150)
    active().kill()
    learn(site, 150, 200)
    assert_learned(site, 200)


def test_the_trainer_follows_a_topic_that_grows_is_recreated_or_expires(site):
    trainer = site.start("trainer")
    learn(site, 0, 30)
    site.topics.grow("training", 3)
    learn(site, 30, 60)
    site.topics.recreate("training")
    learn(site, 60, 120)
    trainer.stop()
    site.topics.recreate("training")
    site.topics.send("training", RECORDS[120:190])
    trainer.start()
    assert_learned(site, 190)
    trainer.stop()
    site.topics.send("training", orders(7, seed=1))
    site.topics.expire("training", before=77)
    trainer.start()
    learn(site, 190, 200)
    assert_learned(site, 200)
    assert trainer.metric("spanwatch_skipped_records_total") == 7


def test_a_trainer_given_the_wrong_topic_for_once_makes_nothing_count_twice(site):
    trainer = site.start("trainer")
    learn(site, 0, 50)
    trainer.stop()
    site.topics.create("other")
    mistaken = site.start("trainer", "--training-topic", site.topics["other"])
    mistaken.wait_until(lambda: mistaken.metric("spanwatch_last_commit_timestamp_seconds"), "a commit")
    mistaken.stop()
    trainer.start()
    learn(site, 50, 60)
    assert_learned(site, 60)
    site.run("model", "rebuild")  # All that the model holds is still in the topic.


def test_a_broker_outage_past_the_delivery_timeout_and_then_compaction(
    tmp_path, name, redis, run, start_worker
):
    with KafkaServer(tmp_path / "kafka", {"log.cleaner.backoff.ms": 200}) as kafka:
        site = Deployment(Topics(kafka.address, name).create_all(), redis.url, run, start_worker)
        site.env["SPANWATCH_CONNECT_TIMEOUT"] = "3"
        site.env["SPANWATCH_LIBRDKAFKA_TRANSACTION_TIMEOUT_MS"] = "3000"
        trainer, classifier = site.start("trainer"), site.start("classifier", "--batch-size", 100)
        uses(classifier, learn(site, 0, 50))
        test = [{"id": n, "text": "ship to 9 Elm Ave"} for n in range(6000)]
        site.topics.send("test", test)
        classifier.wait_until(lambda: classifier.metric("spanwatch_records_total"), "a first batch")
        kafka.kill()
        for worker in (trainer, classifier):
            worker.wait_until(lambda w=worker: "can't reach Kafka" in w.log, "a word about Kafka")
            assert (worker.get("/livez"), worker.get("/readyz")) == ("ok\n", None)
        assert classifier.metric("spanwatch_records_total") < len(test)
        time.sleep(3)
        kafka.start()
        assert ids(site.topics.records("labeled", len(test))) == ids(test)
        learn(site, 50, 100)
        assert_learned(site, 100)

        trainer.stop()
        config = {"cleanup.policy": "compact", "max.compaction.lag.ms": "100", "segment.ms": "100"}
        site.topics.recreate("training", config=config)
        site.topics.send("training", [*orders(30, seed=1), RECORDS[100]], key=b"same")
        time.sleep(0.2)
        site.topics.send("training", [RECORDS[101]], key=b"other")
        wait_until(lambda: len(site.topics.messages("training")) == 2, "compaction")
        trainer.start()
        assert_learned(site, 102)
