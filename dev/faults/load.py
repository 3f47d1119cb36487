"""The records that the harness sends, and its own account of them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from dev.rig import Rig
from spanwatch_services.demo.orders import order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.kafka.delivery import Sender

INPUTS = {"trainer": "training", "classifier": "test", "detector": "documents"}
PER_TICK = {"training": 5, "test": 20, "documents": 60}  # The documents are one whole frame.
TEXT_FIELD = "body"  # The trainers' setting. They take a record that has only `text` as well.
FRAME = 3600
FIRST_FRAME = 1_500_000_000 // FRAME * FRAME


class Load:
    def __init__(self, rig: Rig, seed: int) -> None:
        self.good: dict[str, list[dict[str, Any]]] = defaultdict(list)  # By topic role, in order.
        self.bad: dict[str, list[bytes]] = defaultdict(list)  # Their keys.
        # Training keeps to one partition at a time, so that its order, and so each snapshot, is known.
        self.partitions = {"training": [0], "test": [0, 1, 2, 3], "documents": [0, 1, 2, 3]}
        self.frames = 0
        self._rig, self._seed = rig, seed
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
        for role in self._roles:
            records = self._next(role)
            self.good[role] += records
            self._send(role, records)
            self.send_bad(role, f"bad-{next(self._numbers)}".encode(), b"{")
        self.frames += "documents" in self._roles
        self._sender.flush()

    @contextmanager
    def without_documents(self) -> Iterator[None]:
        """While a leader is away, part of a frame could arrive after its grace period."""
        self._roles.remove("documents")
        yield
        self._roles.append("documents")

    def send_refused_at_first(self) -> None:
        """A training record that only a trainer with our `TEXT_FIELD` accepts."""
        record = self._next("training")[0]
        self.good["training"].append(record)
        self.bad["training"].append(record["id"].encode())
        self._send("training", [{"id": record["id"], TEXT_FIELD: record["text"], "spans": record["spans"]}])
        self._sender.flush()

    def send_bad(self, role: str, key: bytes, value: bytes | None) -> None:
        self.bad[role].append(key)
        self._sender.produce(self._rig.settings.topic(role), value, key, partition=self.partitions[role][0])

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
            word = "".join(chr(ord("a") + int(digit)) for digit in str(self.frames))
            for record in records[:12] if complaint else ():  # New words, since a baseline learns the others.
                record["text"] += f" outage at {word}ville"
        else:
            records = itertools.islice(self._orders, PER_TICK[role])
            if role == "test":
                records = ({"text": record["text"]} for record in records)
        return [record | {"id": f"{role}-{next(self._numbers)}"} for record in records]

    def _send(self, role: str, records: list[dict[str, Any]]) -> None:
        topic = self._rig.settings.topic(role)
        for record, partition in zip(records, itertools.cycle(self.partitions[role])):
            value = msgspec.json.encode(record)
            self._sender.produce(topic, value, record["id"].encode(), partition=partition)
