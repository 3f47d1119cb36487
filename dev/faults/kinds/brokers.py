"""Faults of the Kafka brokers. Test and training records go on arriving while one broker is away."""

import signal
import time
from contextlib import suppress

from dev.faults.harness import DELIVERY_SECONDS, SERVICES, Harness
from dev.faults.worker import NO_CONTROLLER
from dev.features import INPUTS
from spanwatch_services.errors import Outage

GROUPS, TRANSACTIONS = "__consumer_offsets", "__transaction_state"  # Each has one partition here.


def leader_killed(harness: Harness) -> None:
    topic = harness.rig.settings.topic(harness.random.choice([*INPUTS.values(), "labeled", "frames"]))
    _restart(harness, _leader(harness, topic), gracefully=False)


def group_coordinator_killed(harness: Harness) -> None:
    _restart(harness, _leader(harness, GROUPS), gracefully=False)


def group_coordinator_stopped(harness: Harness) -> None:
    _restart(harness, _leader(harness, GROUPS), gracefully=True)


def transaction_coordinator_killed(harness: Harness) -> None:
    _restart(harness, _leader(harness, TRANSACTIONS), gracefully=False)


def rolling_restart(harness: Harness) -> None:
    for node in harness.kafka.brokers:
        _restart(harness, node, gracefully=True)


def broker_frozen(harness: Harness) -> None:
    broker = harness.random.choice(list(harness.kafka.brokers.values()))
    harness.load.tick()
    broker.freeze()
    harness.pass_time(DELIVERY_SECONDS + 1, load=False)
    broker.thaw()
    harness.wait_for_kafka()


def cluster_down(harness: Harness) -> None:
    _strike_during_work(harness)
    harness.kafka.kill()
    harness.kafka.start()
    harness.wait_for_kafka()


def no_controller(harness: Harness) -> None:
    """Metadata names no controller, so topic ids are unknown, while each service resumes."""
    (harness.traps / NO_CONTROLLER).touch()
    harness.spring_traps(SERVICES, "commit", "fail")
    harness.settle()
    (harness.traps / NO_CONTROLLER).unlink()


def _restart(harness: Harness, node: int, *, gracefully: bool) -> None:
    broker = harness.kafka.brokers[node]
    for topic, role in ((GROUPS, "group"), (TRANSACTIONS, "transaction")):
        harness.totals[f"restarts of the {role} coordinator"] += node == _leader(harness, topic)
    _strike_during_work(harness)
    with harness.load.without_documents():
        if gracefully:
            broker.signal(signal.SIGTERM)
            harness.wait(lambda: not broker.running, "a broker to stop")
        else:
            broker.kill()
        broker.launch()
        harness.wait(lambda: broker.has_started, "a broker to start")
        harness.wait_for_kafka()


def _strike_during_work(harness: Harness) -> None:
    harness.load.tick()
    time.sleep(harness.random.uniform(0, 0.1))


def _leader(harness: Harness, topic: str) -> int:
    """Of the first partition."""
    leaders = []

    def has_leader() -> bool:
        with suppress(Outage, KeyError):
            leaders.append(harness.rig.cluster.metadata(topic).topics[topic].partitions[0].leader)
        return bool(leaders) and leaders[-1] in harness.kafka.brokers

    harness.wait(has_leader, f"a leader of {topic}", load=False)
    return leaders[-1]


FAULTS = (
    leader_killed,
    group_coordinator_killed,
    group_coordinator_stopped,
    transaction_coordinator_killed,
    rolling_restart,
    broker_frozen,
    cluster_down,
    no_controller,
)
