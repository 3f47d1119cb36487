"""One run of the harness."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dev.faults.audit import Audit
from dev.faults.harness import Harness
from dev.faults.kinds import KINDS
from dev.faults.kinds.topics import EAGER_COMPACTION, configure
from dev.kafka_cluster import KafkaCluster
from dev.rig import open_rig
from spanwatch.errors import SpanwatchError

# It saves when stopped, can be rolled back, and feeds a replica at once.
REDIS_CONFIG = ["save 86400 1", "enable-debug-command local", "repl-diskless-sync-delay 0"]
OVERLAP = 0.5  # The share of faults that strike before the workers have recovered from the last one.


class Report(NamedTuple):
    problems: list[str]  # Each starts with what is wrong: counts, outputs, spans, alerts, stopped and so on.
    totals: dict[str, int]


def plan(count: int, seed: int) -> list[str]:
    """Shuffled rounds of every kind, so that a run of enough faults leaves none out."""
    shuffle = random.Random(seed)
    rounds = (shuffle.sample(list(KINDS), len(KINDS)) for _ in range(count // len(KINDS) + 1))
    return [kind for kinds in rounds for kind in kinds][:count]


@contextmanager
def open_harness(
    directory: Path, seed: int = 0, brokers: int = 3, sabotage: Sequence[str] = ()
) -> Iterator[Harness]:
    """The seed settles the records, the faults and their victims, but not how they fall in time."""
    with (
        KafkaCluster(directory / "kafka", brokers, {"log.cleaner.backoff.ms": 3000}) as kafka,
        open_rig(directory, REDIS_CONFIG, kafka) as rig,
    ):
        configure(rig, "frames", EAGER_COMPACTION)
        configure(rig, "offsets", EAGER_COMPACTION)
        yield Harness(rig, kafka, seed, sabotage)


def run(harness: Harness, kinds: Sequence[str], audit: Audit | None = None) -> Report:
    """Strike, and then audit all that the workers have done. If all is well, both can be used again."""
    try:
        _strike(harness, kinds)
    except SpanwatchError as error:
        harness.problems.append(f"stopped: {error}")
    audit = audit or Audit(harness)
    return Report(harness.problems + audit.problems(), audit.totals | harness.totals)


def _strike(harness: Harness, kinds: Sequence[str]) -> None:
    began = time.monotonic()
    for number, kind in enumerate(kinds, 1):
        print(f"{time.monotonic() - began:6.0f} s {number:4} {kind}", flush=True)
        KINDS[kind](harness)
        if harness.random.random() >= OVERLAP:
            harness.settle()
        harness.check_stored_model()
    harness.drain()
