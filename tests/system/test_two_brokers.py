"""A second broker joins, and lacks the listener that our clients use."""

import pytest
from confluent_kafka.admin import NewTopic

from dev.kafka_server import KafkaServer, new_cluster_id
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.local.processes import wait_until
from spanwatch_services.settings.settings import Settings
from tests.services.examples import ids, orders, trained, unlabeled
from tests.system.deployment import Deployment
from tests.system.topics import Topics


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    """The first has the listener CLIENTS. The second is not started."""
    folder, cluster_id = tmp_path_factory.mktemp("kafka"), new_cluster_id()
    protocols = {
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENTS:PLAINTEXT"
    }
    with KafkaServer(folder / "first", protocols, listeners=["CLIENTS"], cluster_id=cluster_id) as first:
        second = KafkaServer(folder / "second", cluster_id=cluster_id)
        second.properties |= {
            "node.id": 2,
            "process.roles": "broker",
            "controller.quorum.voters": first.properties["controller.quorum.voters"],
            "listeners": f"PLAINTEXT://{second.address}",
            "advertised.listeners": f"PLAINTEXT://{second.address}",
        }
        yield first, second
        second.kill()


def test_metadata_that_names_no_usable_controller_doubles_nothing(
    brokers, name, redis_server, run, start_worker
):
    first, second = brokers
    topics = Topics(first.addresses["CLIENTS"], name).create_all()
    site, records, test = (
        Deployment(topics, redis_server.url, run, start_worker),
        orders(40),
        unlabeled(orders(40, 1)),
    )
    site.env["SPANWATCH_CONNECT_TIMEOUT"] = "3"
    workers = [site.start("trainer"), site.start("classifier")]
    site.teach(records[:20])
    site.label(test[:20])

    second.start()
    cluster = Cluster(Settings(kafka=topics.address))
    wait_until(lambda: cluster.metadata().controller_id != 1, "a reply that names the other broker")
    site.teach(records[20:30], total=30)
    site.label(test[20:30])
    second.stop()
    for worker in workers:
        assert worker.stop() == 0
        worker.start()

    site.teach(records[30:], total=40)
    site.label(test[30:])
    assert site.model().counts_digest() == trained(records).counts_digest()
    assert ids(topics.records("labeled")) == ids(test)


def test_topics_are_replicated_and_check_names_one_that_is_not(brokers, name, run):
    first, second = brokers
    second.start()
    topics, env = Topics(first.address, name), {"SPANWATCH_KAFKA": first.address, "SPANWATCH_NAME": name}
    wait_until(lambda: len(topics.admin.list_topics(timeout=30).brokers) == 2, "both brokers")
    lone = NewTopic(topics["frames"], 1, 1, config={"cleanup.policy": "compact"})
    topics.admin.create_topics([lone])[lone.topic].result()
    assert "refused to create" in run("topics", "--replicas", 3, env=env, check=False).stderr
    run("topics", env=env)

    report = run("check", "detector", "--delivery", "at-least-once", env=env, check=False).stdout.splitlines()
    warning, problem = (line for line in report if not line.startswith("ok"))
    assert warning.startswith(f"warning {lone.topic} keeps deleted records for long; set segment.bytes=")
    assert problem.startswith(f"problem {lone.topic} has one replica")
