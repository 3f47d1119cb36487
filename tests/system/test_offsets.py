"""Offsets that Kafka forgets, and topics that move, on a real broker."""

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from spanwatch_services.local.processes import wait_until
from tests.services.examples import ids, orders, trained, unlabeled

TEST = unlabeled(orders(60, seed=1))


def forget(site, group):
    """What the broker does itself after `offsets.retention.minutes`."""

    def is_deleted():
        try:
            [answer] = site.topics.admin.delete_consumer_groups([site.topics[group]]).values()
            answer.result()
        except KafkaException:
            return False
        return True

    wait_until(is_deleted, "the group to be empty")


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_a_classifier_whose_offsets_expired_neither_repeats_nor_skips(site, orders_model, delivery):
    flags = ["--model", orders_model, "--delivery", delivery]
    classifier = site.start("classifier", *flags)
    site.label(TEST[:20])
    assert classifier.stop() == 0
    forget(site, "classifier")
    site.topics.grow("test", 6)
    site.topics.send("test", TEST[20:])
    site.start("classifier", *flags, "--from", "latest")
    assert ids(site.topics.records("labeled", len(TEST))) == ids(TEST)


def test_a_reset_of_the_group_wins_over_the_copy_of_its_offsets(site, orders_model):
    classifier = site.start("classifier", "--model", orders_model)
    site.label(TEST)
    assert classifier.stop() == 0
    starts = [TopicPartition(site.topics["test"], p, 0) for p in site.topics.partitions("test")]
    reset = ConsumerGroupTopicPartitions(site.topics["classifier"], starts)
    [answer] = site.topics.admin.alter_consumer_group_offsets([reset]).values()
    assert not any(partition.error for partition in answer.result().topic_partitions)
    site.start("classifier", "--model", orders_model)
    assert ids(site.topics.records("labeled", 2 * len(TEST))) == ids(TEST + TEST)


def test_a_new_partition_is_read_whole_though_an_earlier_topic_had_one_of_its_number(site, orders_model):
    classifier = site.start("classifier", "--model", orders_model)
    site.label(TEST[:4])
    assert classifier.stop() == 0
    site.topics.recreate("test", 1)
    site.topics.send("test", TEST[4:5])
    site.start("classifier", "--model", orders_model)
    site.topics.records("labeled", 5)
    site.topics.grow("test", 2)
    site.topics.send("test", TEST[1:2], partition=1)  # The last record of the old partition 1.
    assert ids(site.topics.records("labeled", 6)) == ids(TEST[:5] + TEST[1:2])


def test_a_replay_whose_offsets_expired_sends_nothing_again(site, orders_model):
    classifier = site.start("classifier", "--model", orders_model)
    site.topics.send("test", [b"{"] * 3)
    site.topics.messages("dead-letters", 3)
    classifier.stop()
    assert "sent 3 dead" in site.run("send", "test", "--dead-letters").stderr
    forget(site, f"replay.{site.topics['test']}")
    assert "sent 0 dead" in site.run("send", "test", "--dead-letters").stderr


def test_a_replay_whose_original_has_lost_its_offset_names_the_time_of_its_dead_letter(site):
    trainer = site.start("trainer")
    site.topics.send("training", [b"{"])
    [letter] = site.topics.messages("dead-letters", 1)
    trainer.stop()
    site.topics.recreate("training")
    site.run("send", "training", "--dead-letters")
    [copy] = site.topics.messages("training", 1)
    assert copy.headers() == [("spanwatch.replay.of", b"@%d" % letter.timestamp()[1])]


def test_a_trainer_that_lost_both_redis_and_its_offsets_keeps_its_options(site):
    trainer = site.start("trainer", "--tokens", "chars")
    site.teach(orders(10))
    assert trainer.stop() == 0
    forget(site, "trainer")
    site.storage.client.delete(*site.storage.client.keys(site.storage.key("*")))
    site.start("trainer")
    site.published(10)
    assert site.model().options.tokens == "chars"


def test_a_copy_without_timestamps_stops_the_trainer_until_it_is_told_that_the_offsets_apply(site):
    records = orders(30)
    trainer = site.start("trainer")
    site.teach(records[:20])
    trainer.stop()
    site.topics.recreate("training")
    site.topics.send("training", records)
    assert "--offset-reset" in site.refusal("trainer")
    assert "can't tell where to go on" in site.run("check", "trainer", check=False).stdout
    site.start("trainer", "--offset-reset", "stored")
    site.published(30)
    assert site.model().counts_digest() == trained(records).counts_digest()


def test_a_classifier_that_lost_its_offsets_and_their_copy_stops_and_asks(site, orders_model):
    flags = ["--model", orders_model]
    classifier = site.start("classifier", *flags)
    site.label(TEST[:20])
    assert classifier.stop() == 0
    forget(site, "classifier")
    site.topics.delete("offsets")
    assert "has been written" in site.refusal("classifier", *flags)
    assert "has been written" in site.run("check", "classifier", check=False).stdout


def test_commands_that_redis_loses_while_no_worker_runs_are_not_forgotten(site, orders_model):
    def lose(key, *command):
        before = site.storage.get(key)
        site.run("model", *command)
        site.storage.client.set(site.storage.key(key), before)

    trainer = site.start("trainer")
    good = site.teach(orders(10))
    site.teach(orders(10, seed=2), total=20)
    assert trainer.stop() == 0
    lose("snapshots", "pin", good.id)
    site.start("classifier")
    assert {record["snapshot"] for record in site.label(TEST[:5])} == {good.id}
    lose("state", "import", orders_model, "--force")
    assert "has lost the `model import`" in site.refusal("trainer")
