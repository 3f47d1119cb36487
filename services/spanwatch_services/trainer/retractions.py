"""Finds the records that a rebuild leaves out: each retraction, and the record that it takes back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from confluent_kafka import Message
from xxhash import xxh3_128_intdigest

from spanwatch.records import TrainingRecord, plain_label
from spanwatch_services.kafka.dead_letters import replay_header
from spanwatch_services.kafka.reader import position_of
from spanwatch_services.offsets import Position
from spanwatch_services.trainer.replays import Read

Parse = Callable[[list[Message]], Iterable[tuple[TrainingRecord, Message]]]


class _Occurrence(NamedTuple):
    timestamp: int
    position: Position
    retracts: bool


def find_cancelled(read: Read, parse: Parse) -> set[Position]:
    """Reads the topic once, and again if it holds any retraction. Memory grows with the retractions alone."""

    def records() -> Iterator[tuple[TrainingRecord, Message]]:
        return chain.from_iterable(map(parse, read()))

    retracted = {_key(record) for record, _ in records() if record.retract}
    return _pairs(retracted, records()) if retracted else set()


def _pairs(retracted: set[int], records: Iterable[tuple[TrainingRecord, Message]]) -> set[Position]:
    """A record with a replayed copy may count once or twice, so it is learned and retracted as usual."""
    occurrences: defaultdict[int, list[_Occurrence]] = defaultdict(list)
    replayed = set()
    for record, message in records:
        if (key := _key(record)) in retracted:
            occurrences[key].append(_Occurrence(message.timestamp()[1], position_of(message), record.retract))
            if replay_header(message):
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
