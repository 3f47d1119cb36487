"""Finds the records that a rebuild leaves out: each retraction, and the record that it takes back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from confluent_kafka import Message
from xxhash import xxh3_128_intdigest

from spanwatch.records import TrainingRecord, plain_label
from spanwatch_services.kafka.dead_letters import REPLAY_OF, headers_of
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.model_store.state_store import Progress
from spanwatch_services.worker.service import Takeover

Parse = Callable[[list[Message]], Iterable[tuple[TrainingRecord, Message]]]
Position = tuple[int, int]
"""A partition and an offset."""


class _Occurrence(NamedTuple):
    timestamp: int
    position: Position
    retracts: bool


def position_of(message: Message) -> Position:
    return message.partition() or 0, message.offset() or 0


def find_cancelled(takeover: Takeover, progress: Progress, parse: Parse) -> set[Position]:
    """Reads the topic up to `progress.cancels_until`: once, and again if it holds any retraction.

    Every trainer that takes over the rebuild finds the same pairs. Memory grows with the retractions alone.
    """
    cluster, topic = takeover.cluster, takeover.topic
    firsts, ends = cluster.beginnings(topic) | progress.skipped, progress.cancels_until
    starts = {partition: firsts[partition] for partition in ends}

    def records() -> Iterator[tuple[TrainingRecord, Message]]:
        for messages in read_range(cluster, "trainer", topic.name, starts, ends):
            takeover.keep_alive()
            yield from parse(messages)

    retracted = {_key(record) for record, _ in records() if record.retract}
    return _pairs(retracted, records()) if retracted else set()


def _pairs(retracted: set[int], records: Iterable[tuple[TrainingRecord, Message]]) -> set[Position]:
    """A record with a replayed copy may count once or twice, so it is learned and retracted as usual."""
    occurrences: defaultdict[int, list[_Occurrence]] = defaultdict(list)
    replayed = set()
    for record, message in records:
        if (key := _key(record)) in retracted:
            occurrences[key].append(_Occurrence(message.timestamp()[1], position_of(message), record.retract))
            if REPLAY_OF in dict(headers_of(message)):
                replayed.add(key)
    return {position for key in occurrences.keys() - replayed for position in _cancelled(occurrences[key])}


def _cancelled(occurrences: Sequence[_Occurrence]) -> Iterator[Position]:
    """Of one record. A retraction takes back the latest copy before it, if there is one."""
    taught = []
    for occurrence in sorted(occurrences):
        if not occurrence.retracts:
            taught.append(occurrence.position)
        elif taught:
            yield taught.pop()
            yield occurrence.position


def _key(record: TrainingRecord) -> int:
    spans = sorted({(span.start, span.end, plain_label(span.label)) for span in record.spans})
    return xxh3_128_intdigest(repr((record.string, spans)).encode(errors="backslashreplace"))
