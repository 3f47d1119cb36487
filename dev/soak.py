"""Runs the workers of dev/features.py under a light, steady load, and checks that their memory stays flat.

    python -m dev.soak [--minutes 60]

Every record holds words never seen before, and the caps are small, so that counters are evicted, the journal
is folded, log templates are forgotten and trees take over from each other many times.
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import msgspec

from dev.features import INPUTS, SECOND_INPUTS, Features, Incident, log_entries, payments
from dev.rig import Rig, open_rig
from spanwatch_services.demo.orders import order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.kafka.delivery import Sender
from spanwatch_services.local.processes import wait_until
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.state_store import StateStore

SETTINGS = {"max_counters": 50_000, "snapshot_interval": 3, "frame": "5s", "grace": "2s", "memory": "64MB"}
SETTINGS["max_templates"] = 200
LOGS, AVRO, PAYMENTS = INPUTS["logs"], SECOND_INPUTS["classifier"], SECOND_INPUTS["detector"]
PER_SECOND = {"training": 100, "test": 800, AVRO: 200, LOGS: 200, "documents": 300, PAYMENTS: 100}
STATEMENTS_PER_SECOND = 10
# By the tens of seconds in each hundred. The detector's warm-up is over by the first.
INCIDENTS: dict[int, Incident] = {7: "one region", 8: "slow", 9: "silent"}
KINDS = ("event", "value", "number", "volume")  # Of the alerts that a run of two minutes must raise.
SAMPLE_SECONDS = 10
# From the second quarter of the run to the last, the median may grow by this much. The first is warm-up.
ALLOWED_SHARE, ALLOWED_MEGABYTES = 0.03, 2
COLUMNS = (*INPUTS, "redis")


class Soak:
    def __init__(self, rig: Rig) -> None:
        self._topic, self._features = rig.settings.topic, Features(rig)
        self._sender = Sender(rig.cluster, list(map(self._topic, PER_SECOND)))
        self._storage = Storage(rig.settings)
        self._workers = {service: self._features.worker(service, SETTINGS).start() for service in INPUTS}
        self._random = random.Random(0)
        self._orders = order_messages(seed=0)
        self._sent = self._bad = 0
        self._megabytes: list[dict[str, float]] = []
        self._logs: set[str] = set()
        self._trees: set[float] = set()

    def run(self, seconds: int) -> bool:
        self._send_second(int(time.time()) - 1, 0)
        for worker in self._workers.values():
            worker.wait_ready(timeout=600)
        began, cpu = int(time.time()), self._cpu_seconds()
        print("Resident memory in MB", _row("minute", *COLUMNS, "evicted", "folds", "takeovers"), sep="\n")
        for second in range(1, seconds + 1):
            time.sleep(max(0.0, began + second - time.time()))
            self._send_second(began + second - 1, second)
            if second % SAMPLE_SECONDS == 0:
                self._sample()
            if second % max(SAMPLE_SECONDS, seconds // 30) == 0:
                evicted = self._workers["trainer"].metric("spanwatch_model_evicted_counters")
                changes = f"{evicted:,.0f}", len(self._logs) - 1, len(self._trees) - 1
                print(_row(f"{second / 60:.1f}", *self._megabytes[-1].values(), *changes), flush=True)
        print(f"The workers used {(self._cpu_seconds() - cpu) / seconds:.0%} of one core.")
        return self._has_consumed_all() & self._has_alerted() & self._is_flat()

    def _send_second(self, start: int, second: int) -> None:
        complaint = COMPLAINTS[second // 100 % len(COMPLAINTS)] if second % 100 >= 90 else None
        incident = INCIDENTS.get(second % 100 // 10)
        records: dict[str, Iterable[dict[str, Any]]] = {
            "training": itertools.islice(self._orders, PER_SECOND["training"]),
            "test": ({"text": r["text"]} for r in itertools.islice(self._orders, PER_SECOND["test"])),
            AVRO: ({"text": r["text"]} for r in itertools.islice(self._orders, PER_SECOND[AVRO])),
            "documents": support_messages(start, 1, PER_SECOND["documents"], complaint=complaint),
            PAYMENTS: payments(start, 1, PER_SECOND[PAYMENTS], incident, self._random),
        }
        for role, stream in records.items():
            encode = self._features.as_avro if role == AVRO else msgspec.json.encode
            self._send(role, map(encode, self._with_new_words(stream)))
        for statement in range(second * STATEMENTS_PER_SECOND, (second + 1) * STATEMENTS_PER_SECOND):
            entries = log_entries(statement, PER_SECOND[LOGS] // STATEMENTS_PER_SECOND, self._random)
            self._send(LOGS, map(str.encode, entries))
        self._sender.flush()

    def _send(self, role: str, values: Iterable[bytes]) -> None:
        """And a bad record."""
        for value in (*values, b"\xff\xfe"):
            self._sender.produce(self._topic(role), value)
            self._sent += 1
        self._bad += 1

    def _with_new_words(self, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for record in records:
            word = "".join(self._random.choices("abcdefghijklmnopqrstuvwxyz", k=10))
            yield record | {"id": word, "text": f"{record['text']} {word}"}

    def _sample(self) -> None:
        used = {}
        for service, worker in self._workers.items():
            worker.check()
            used[service] = worker.metric("process_resident_memory_bytes")
        used["redis"] = self._storage.client.info("memory")["used_memory"]
        self._megabytes.append({column: size / 2**20 for column, size in used.items()})
        if (head := StateStore(self._storage).refresh()) and head.log:
            self._logs.add(head.log.key)
        if born := self._workers["detector"].metric("spanwatch_tree_start_timestamp_seconds"):
            self._trees.add(born)

    def _total(self, metric: str, **labels: str) -> float:
        return sum(worker.metric(metric, **labels) for worker in self._workers.values())

    def _cpu_seconds(self) -> float:
        return self._total("process_cpu_seconds_total")

    def _has_consumed_all(self) -> bool:
        wait_until(lambda: self._total("spanwatch_records_total") >= self._sent, "the last records")
        consumed, letters = (
            self._total("spanwatch_records_total"),
            self._total("spanwatch_dead_letters_total"),
        )
        print(
            f"{self._sent:,} records sent and {consumed:,.0f} consumed; {self._bad:,} bad ones sent and"
            f" {letters:,.0f} dead letters."
        )
        return (consumed, letters) == (self._sent, self._bad)

    def _has_alerted(self) -> bool:
        alerts = {kind: int(self._total("spanwatch_alerts_total", kind=kind)) for kind in KINDS}
        print("Alerts:", ", ".join(f"{count:,} of kind {kind}" for kind, count in alerts.items()))
        return all(alerts.values())

    def _is_flat(self) -> bool:
        quarter = len(self._megabytes) // 4
        early = [median(row[c] for row in self._megabytes[quarter : 2 * quarter]) for c in COLUMNS]
        late = [median(row[c] for row in self._megabytes[-quarter:]) for c in COLUMNS]
        print("Medians", _row("quarter", *COLUMNS), _row("second", *early), _row("last", *late), sep="\n")
        grown = [
            column
            for column, before, after in zip(COLUMNS, early, late, strict=True)
            if after > before * (1 + ALLOWED_SHARE) + ALLOWED_MEGABYTES
        ]
        print(f"MEMORY HAS GROWN: {', '.join(grown)}" if grown else "Memory is flat.")
        return not grown


def _row(*cells: object) -> str:
    return "".join(f"{cell:11.1f}" if isinstance(cell, float) else f"{cell!s:>11}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    if minutes < 2:
        parser.error("--minutes must be at least 2")
    with tempfile.TemporaryDirectory(prefix="spanwatch-soak-") as directory, open_rig(Path(directory)) as rig:
        passed = Soak(rig).run(minutes * 60)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
