"""Producing: the two ways in which a batch's outputs and offsets become final."""

import contextlib
import time
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch_services.errors import Outage
from spanwatch_services.kafka.cluster import DELIVERY_SECONDS, Cluster, attempt, failure
from spanwatch_services.kafka.dead_letters import PREFIX, SCHEMA_ID, DeadLetter, Headers, headers_of
from spanwatch_services.kafka.deadlines import GRACE_SECONDS, Stuck
from spanwatch_services.kafka.group import GroupOffsets, to_commit
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.outputs import Output, PerRecordOutputs, Result
from spanwatch_services.offsets import Commit


class TooLarge(SpanwatchError):
    pass


class Delivered(NamedTuple):
    dead_letters: list[DeadLetter]
    has_committed_offsets: bool  # Outside a transaction, a rebalance can put that off.


class Sender:
    """An idempotent producer that waits when its queue is full and reports every failed delivery."""

    def __init__(self, cluster: Cluster, topics: list[str], transactional_id: str | None = None) -> None:
        self._failures: list[KafkaError] = []
        self._doing = f"write to {', '.join(topics)}"
        limit = cluster.max_message_bytes(topics)
        self.max_message_bytes = int(cluster.settings.librdkafka.get("message.max.bytes", limit))
        failures = self._failures  # The callback must not keep `self`, and so the producer, alive.
        timeout = "transaction.timeout.ms" if transactional_id else "message.timeout.ms"
        # To the client, a message timeout of 0 is none.
        self._seconds = cluster.seconds(timeout, DELIVERY_SECONDS) or DELIVERY_SECONDS
        defaults = {
            timeout: DELIVERY_SECONDS * 1000,
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # As Java producers place keys.
            # With the topics' own limit here, an oversized message is refused alone and at once.
            "message.max.bytes": limit,
            "linger.ms": 25,  # Fewer, fuller requests. A commit or a flush doesn't wait for it.
            "sticky.partitioning.linger.ms": 1,
            "retry.backoff.ms": 10,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        if transactional_id:
            defaults["transactional.id"] = transactional_id
        self._producer = cluster.client(Producer, defaults, max(self._seconds + 1, cluster.timeout))

    def produce(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
        partition: int = -1,
        timestamp: int = 0,  # In milliseconds; 0 is now.
    ) -> None:
        deadline = time.monotonic() + self._seconds + GRACE_SECONDS
        while True:
            try:
                self._producer.produce(topic, value, key, partition, timestamp=timestamp, headers=headers)
            except BufferError:
                if time.monotonic() > deadline:
                    raise Outage(f"can't {self._doing}: the producer's queue stays full") from None
                self.poll(0.05)
            except KafkaException as error:
                if error.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE:
                    raise TooLarge(
                        f"a message of {len(value or b''):,} bytes, with its key and headers, is over the"
                        f" limit of {self.max_message_bytes:,}; raise max.message.bytes on the topics"
                    ) from None
                raise failure(error.args[0], self._doing) from None
            else:
                return

    def poll(self, seconds: float = 0) -> None:
        """Serve delivery reports, and renew an OAuth token."""
        with attempt(self._doing):
            self._producer.poll(seconds)
        self._raise_failure()

    def flush(self) -> None:
        """Return only if everything produced so far has been delivered."""
        with attempt(self._doing):
            waiting = self._producer.flush(self._seconds + 1)
        self._raise_failure()
        if waiting:
            raise Outage(f"can't {self._doing}: timed out")

    def _raise_failure(self) -> None:
        if self._failures:
            raise failure(self._failures[0], self._doing)


class AtLeastOnce(Sender):
    """Outputs first, offsets second: a crash in between repeats the outputs."""

    def __init__(
        self,
        cluster: Cluster,
        role: str,
        topics: list[str],
        offsets_topic: OffsetsTopic | None = None,
        transactional_id: str | None = None,
    ) -> None:
        super().__init__(cluster, topics, transactional_id)
        self.offsets_topic = offsets_topic
        if offsets_topic:
            self._doing += f", {offsets_topic.name}"
        self._role = role
        self._settings = cluster.settings

    def commit_batch(self, result: Result, group: GroupOffsets, offsets: Commit) -> Delivered:
        """The commit order of every service. docs/internals/architecture.md covers each crash."""
        dead_letters = self.send(result)  # 1
        self.confirm(group, offsets)  # 2
        return Delivered(dead_letters, self.commit(group, offsets))  # 3

    def send(self, result: Result) -> list[DeadLetter]:
        """Produce everything. Returns the dead letters, with those of outputs that were too large."""
        oversized: dict[int, DeadLetter] = {}
        for outputs in result.per_record:
            self._send_per_record(outputs, oversized)
        for output in result.outputs:
            self.produce(*output)
        dead_letters = [*result.dead_letters, *oversized.values()]
        for letter in dead_letters:
            self._send_dead_letter(letter)
        if result.checkpoint:
            self._send_last(result.checkpoint)
        return dead_letters

    def confirm(self, group: GroupOffsets, offsets: Commit) -> None:
        self.flush()

    def commit(self, group: GroupOffsets, offsets: Commit) -> bool:
        self._copy_offsets(offsets)
        self.flush()
        return group.commit(offsets)

    def abandon(self) -> None:
        """Drop what is not delivered yet. The object is not used again."""
        with contextlib.suppress(KafkaException, SystemError, Stuck):
            self._producer.purge(blocking=False)
            self._producer.poll(0)
        self._producer.discard()

    def _copy_offsets(self, offsets: Commit) -> None:
        for output in self.offsets_topic.changes(offsets) if self.offsets_topic else ():
            self.produce(*output)

    def _send_last(self, output: Output) -> None:
        self.flush()
        self.produce(*output)

    def _send_per_record(self, outputs: PerRecordOutputs, oversized: dict[int, DeadLetter]) -> None:
        topic, produce = outputs.topic, self._producer.produce
        source: Message
        for value, source in zip(outputs.values, outputs.sources, strict=True):
            if oversized and id(source) in oversized:
                continue
            try:
                # This runs once per record, so the usual case goes straight to the client.
                if (headers := source.headers()) is None:
                    produce(topic, value, source.key())
                else:
                    produce(topic, value, source.key(), headers=_inherited(headers))
            except (BufferError, KafkaException, UnicodeDecodeError, SystemError):
                try:
                    self.produce(topic, value, source.key(), _inherited(headers_of(source)))
                except TooLarge as error:
                    oversized[id(source)] = DeadLetter(source, BadRecord("output_too_large", str(error)))

    def _send_dead_letter(self, letter: DeadLetter) -> None:
        topic, message = self._settings.topic("dead-letters"), letter.message
        explanation = letter.explanation(self._role)
        is_private = self._settings.redact or self._settings.masks
        if not is_private:
            with contextlib.suppress(TooLarge):
                return self.produce(topic, message.value(), message.key(), headers_of(message) + explanation)
        why = b"redacted" if is_private else b"too_large"
        return self.produce(topic, b"", None, [*explanation, (PREFIX + "omitted", why)])


class Transactions(AtLeastOnce):
    """Outputs, dead letters and offsets in one Kafka transaction.

    Making one fences every earlier producer with the same id and settles its open transaction. That is
    how a worker recovers from any failure, including a commit whose outcome it never learned.
    """

    def __init__(
        self,
        cluster: Cluster,
        role: str,
        topics: list[str],
        transactional_id: str,
        offsets_topic: OffsetsTopic | None = None,
    ) -> None:
        super().__init__(cluster, role, topics, offsets_topic, transactional_id)
        with attempt("start transactions (on a broker that has none, use --delivery at-least-once)"):
            self._producer.init_transactions(cluster.timeout)

    def send(self, result: Result) -> list[DeadLetter]:
        with attempt("begin a transaction"):
            self._producer.begin_transaction()
        return super().send(result)

    def confirm(self, group: GroupOffsets, offsets: Commit) -> None:
        self._copy_offsets(offsets)
        self.flush()  # So whoever reads the copy waits for any transaction that may yet commit these offsets.
        with attempt("add offsets to a transaction"):
            self._producer.send_offsets_to_transaction(
                to_commit(offsets), group.group_metadata(), self._seconds
            )

    def commit(self, group: GroupOffsets, offsets: Commit) -> bool:
        with attempt("commit a transaction"):  # It fails unless every message was delivered.
            self._producer.commit_transaction(self._seconds)
        return True

    def abandon(self) -> None:
        with contextlib.suppress(KafkaException, SystemError, Stuck):  # The broker aborts it if we can't.
            self._producer.abort_transaction(2)
        super().abandon()

    def _send_last(self, output: Output) -> None:
        self.produce(*output)


def _inherited(headers: Any) -> Headers:
    """An output has another schema than its source."""
    return [header for header in headers if header[0] != SCHEMA_ID]


def open_delivery(
    cluster: Cluster,
    role: str,
    topics: list[str],
    transactional_id: str,
    offsets_topic: OffsetsTopic | None,
) -> AtLeastOnce:
    if cluster.settings.delivery == "exactly-once":
        return Transactions(cluster, role, topics, transactional_id, offsets_topic)
    return AtLeastOnce(cluster, role, topics, offsets_topic)
