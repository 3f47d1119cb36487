"""The Prometheus metrics that every worker has. A service declares its own beside its code."""

from collections.abc import Mapping
from importlib.metadata import version

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()

_CAUSES = ("kafka", "rebalance", "redis", "conflict", "registry")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)


def _gauge(name: str, description: str, *labels: str) -> Gauge:
    return Gauge(f"spanwatch_{name}", description, ["role", *labels])


def _counter(name: str, description: str, *labels: str) -> Counter:
    return Counter(f"spanwatch_{name}", description, ["role", *labels])


def _histogram(name: str, description: str) -> Histogram:
    return Histogram(f"spanwatch_{name}", description, ["role"], buckets=_SECONDS)


BUILD = _gauge("build_info", "Always 1", "version", "name")
RECORDS = _counter("records", "Records consumed, dead letters included")
OUTPUTS = _counter("outputs", "Records written and committed", "topic")
DEAD_LETTERS = _counter("dead_letters", "Records that could not be used", "reason")
FLOOD = _gauge("dead_letter_flood", "1 while nearly every recent record is a dead letter")
SKIPPED = _counter("skipped_records", "Offsets that expired from the input before they were read")
RECOVERIES = _counter("recoveries", "Times that the worker went back to its last commit", "cause")
LAG = _gauge("lag_records", "Offsets not yet read, per owned partition", "topic", "partition")
BATCH = _histogram("batch_seconds", "Time to process and commit a batch")
LATENCY = _histogram("latency_seconds", "Time from the timestamp of a batch's first record to its commit")
LAST_LOOP = _gauge("last_loop_timestamp_seconds", "When the consume loop last turned")
LAST_COMMIT = _gauge("last_commit_timestamp_seconds", "When the worker last committed")
ACTIVE = _gauge("active", "1 if the worker owns partitions, 0 if it stands by")
READY = _gauge("ready", "1 if /readyz succeeds")
DEPENDENCY_UP = _gauge("dependency_up", "1 if the server answered the last check", "dependency")


class WorkerMetrics:
    """The series of one role, each present from the start."""

    def __init__(self, role: str, name: str, topics: list[str]) -> None:
        self._role = role
        self._lagging: set[tuple[str, int]] = set()
        BUILD.labels(role, version("spanwatch"), name).set(1)
        self.records = RECORDS.labels(role)
        self.outputs = {topic: OUTPUTS.labels(role, topic) for topic in topics}
        self.flood = FLOOD.labels(role)
        self.skipped = SKIPPED.labels(role)
        self.recoveries = {cause: RECOVERIES.labels(role, cause) for cause in _CAUSES}
        self.batch = BATCH.labels(role)
        self.latency = LATENCY.labels(role)
        self.last_loop = LAST_LOOP.labels(role)
        self.last_commit = LAST_COMMIT.labels(role)
        self.active = ACTIVE.labels(role)
        self.ready = READY.labels(role)
        self.kafka_up = DEPENDENCY_UP.labels(role, "kafka")
        self.count_dead_letters({"invalid_json": 0})

    def count_dead_letters(self, reasons: Mapping[str, int]) -> None:
        for reason, count in reasons.items():
            DEAD_LETTERS.labels(self._role, reason).inc(count)

    def set_lag(self, lag: Mapping[tuple[str, int], int]) -> None:
        """`lag` is by topic and partition."""
        for topic, partition in self._lagging - lag.keys():
            LAG.remove(self._role, topic, str(partition))
        for (topic, partition), records in lag.items():
            LAG.labels(self._role, topic, str(partition)).set(records)
        self._lagging = set(lag)
