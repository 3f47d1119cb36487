"""The records that the harness sends, and its own account of them."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from dev.features import INPUTS, SECOND_INPUTS, Features, Incident, letters, log_entries, payments
from dev.rig import Rig
from spanwatch_services.demo.orders import order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.kafka.delivery import Sender

LOGS, AVRO, PAYMENTS = INPUTS["logs"], SECOND_INPUTS["classifier"], SECOND_INPUTS["detector"]
# The documents and payments are one whole frame.
PER_TICK = {"training": 5, "test": 14, AVRO: 6, LOGS: 4, "documents": 45, PAYMENTS: 30}
INCIDENTS: dict[int, Incident] = {14: "one region", 18: "slow", 22: "silent", 23: "silent"}  # By frame.
CYCLE, SILENT_FRAMES = 59, 3  # The incidents come round after this many frames, the last of which are empty.
PRIVATE = (LOGS, "documents", PAYMENTS)  # Their dead letters have no key.
TEXT_FIELD = "body"  # The trainers' setting. They take a record that has only `text` as well.
FRAME = 3600
FIRST_FRAME = 1_500_000_000 // FRAME * FRAME


class Load:
    def __init__(self, rig: Rig, features: Features, seed: int) -> None:
        self.good: dict[str, list[dict[str, Any]]] = defaultdict(list)  # By topic role, in order.
        self.bad: dict[str, list[bytes]] = defaultdict(list)  # Their keys; in `PRIVATE`, their timestamps.
        # Training keeps to one partition at a time, so that its order, and so each snapshot, is known.
        self.partitions = {"training": [0], "test": [0, 1, 2, 3], "documents": [0, 1, 2, 3]}
        self.partitions |= {topic: [0, 1] for topic in (AVRO, LOGS, PAYMENTS)}
        self.frames = self.statements = 0
        self._rig, self._features, self._seed = rig, features, seed
        self._chance = random.Random(seed)
        self._orders = order_messages(seed=seed)
        self._numbers = itertools.count()
        self._roles = list(PER_TICK)
        self.reconnect()

    @property
    def end(self) -> int:
        """Of the last frame that was sent."""
        return FIRST_FRAME + self.frames * FRAME

    def reconnect(self) -> None:
        self._sender = Sender(self._rig.cluster, list(map(self._rig.settings.topic, PER_TICK)))

    def tick(self) -> None:
        if self.frames % CYCLE == CYCLE - SILENT_FRAMES and "documents" in self._roles:
            self.frames += SILENT_FRAMES
        for role in self._roles:
            records = self._next(role)
            self.good[role] += records
            self._send(role, records)
            self.send_bad(role, f"bad-{next(self._numbers)}".encode(), b"\xff\xfe{")
        self.frames += "documents" in self._roles
        self._sender.flush()

    @contextmanager
    def without_documents(self) -> Iterator[None]:
        """While a leader is away, part of a frame could arrive after its grace period."""
        self._roles = [role for role in PER_TICK if role not in ("documents", PAYMENTS)]
        yield
        self._roles = list(PER_TICK)

    def send_refused_at_first(self) -> None:
        """A training record that only a trainer with our `TEXT_FIELD` accepts."""
        record = self._next("training")[0]
        self.good["training"].append(record)
        self.bad["training"].append(record["id"].encode())
        self._send("training", [{"id": record["id"], TEXT_FIELD: record["text"], "spans": record["spans"]}])
        self._sender.flush()

    def send_bad(self, role: str, key: bytes, value: bytes | None) -> None:
        topic, now = self._rig.settings.topic(role), int(time.time() * 1000)
        self.bad[role].append(b"%d" % now if role in PRIVATE else key)
        self._sender.produce(topic, value, key, partition=self.partitions[role][0], timestamp=now)

    def send_doomed(self, role: str) -> None:
        """Records that will expire unread, and so are in no account."""
        self._send(role, self._next(role))
        self._sender.flush()

    def _next(self, role: str) -> list[dict[str, Any]]:
        records: Iterable[dict[str, Any]]
        if role == "documents":
            # Four complaints take turns, with quiet frames between them.
            complaint = COMPLAINTS[self.frames // 4 % len(COMPLAINTS)] if self.frames % 4 == 3 else None
            start = self.end
            records = support_messages(start, FRAME - 1, PER_TICK[role], self._seed, complaint, share=0.3)
            for record in records[:12] if complaint else ():  # New words, since a baseline learns the others.
                record["text"] += f" outage at {letters(self.frames)}ville"
        elif role == PAYMENTS:
            records = payments(
                self.end, FRAME, PER_TICK[role], INCIDENTS.get(self.frames % CYCLE), self._chance
            )
        elif role == LOGS:  # Each time a new template, which two classifiers race to learn.
            self.statements += 1
            entries = log_entries(self.statements, PER_TICK[role], self._chance)
            records = ({"text": entry, "statement": self.statements} for entry in entries)
        else:
            records = itertools.islice(self._orders, PER_TICK[role])
            if role != "training":
                records = ({"text": record["text"]} for record in records)
        return [record | {"id": f"record-{next(self._numbers)}"} for record in records]

    def _send(self, role: str, records: list[dict[str, Any]]) -> None:
        topic = self._rig.settings.topic(role)
        for record, partition in zip(records, itertools.cycle(self.partitions[role])):
            self._sender.produce(topic, self._value(role, record), record["id"].encode(), partition=partition)

    def _value(self, role: str, record: dict[str, Any]) -> bytes:
        if role == AVRO:
            return self._features.as_avro(record)
        return record["text"].encode() if role == LOGS else msgspec.json.encode(record)
