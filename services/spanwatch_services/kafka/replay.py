"""Puts dead letters back on the topic that they came from, each once."""

from collections import defaultdict
from contextlib import closing
from functools import partial
from typing import NamedTuple

from confluent_kafka import Message

from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.dead_letters import (
    PREFIX,
    REPLAY_IN_DOUBT,
    REPLAY_OF,
    explanation_of,
    header_number,
    headers_of,
    replay_header,
)
from spanwatch_services.kafka.delivery import open_delivery
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.kafka.locator import Locator, Unlocatable
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.outputs import Output, Result
from spanwatch_services.kafka.reader import Reader, fingerprint, position_of
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets, Position, stored_offsets


class _Origin(NamedTuple):
    partition: int
    offset: int
    timestamp: int


class _Letter(NamedTuple):
    message: Message
    service: str
    is_omitted: bool  # It doesn't carry the record's bytes.


def replay(cluster: Cluster, topic: str) -> int:
    """Replay the dead letters of `topic` that no earlier call has, and count them."""
    settings, group = cluster.settings, f"replay.{topic}"
    dead_letters = cluster.describe(settings.topic("dead-letters"))
    offsets_topic = OffsetsTopic.open(cluster, group)
    delivery = open_delivery(cluster, "replay", [topic], f"{settings.name}.{group}", offsets_topic)
    seen: set[_Origin] = set()  # With at-least-once delivery, a record can be reported twice.
    count = 0
    with (
        closing(GroupOffsets(cluster, group)) as group_offsets,
        closing(Reader(cluster, group, dead_letters.name)) as reader,
        closing(Reader(cluster, group, topic)) as source,
    ):
        locator = Locator(cluster, group, dead_letters)
        offset_copies = offsets_topic.read() if offsets_topic else {}
        stored = group_offsets.stored(dead_letters, set(dead_letters.ends), offset_copies)
        if stored or offsets_topic:
            done = locator.locate(stored).offsets
        else:
            done = _chosen_start(cluster, dead_letters)
        starts = {p: max(first, done.get(p, 0)) for p, first in cluster.beginnings(dead_letters).items()}
        reader.seek(starts, locator.fingerprints(done))
        for batch in reader.read_to(dead_letters.ends):
            letters = {at: letter for at, letter in _letters_of(topic, batch).items() if at not in seen}
            seen |= letters.keys()
            outputs = _copies(cluster, source, letters)
            offsets = stored_offsets(dead_letters.id, reader.positions, reader.fingerprints)
            delivery.commit_batch(Result(outputs=outputs), group_offsets, {dead_letters.name: offsets})
            count += len(outputs)
    return count


def _chosen_start(cluster: Cluster, dead_letters: Topic) -> Offsets:
    """Without the offsets topic, a first replay looks like one whose group has expired."""
    if (choice := cluster.settings.offset_reset) not in (None, "stored"):
        return cluster.starts(dead_letters, choice)
    if any(dead_letters.ends.values()):
        raise Unlocatable(dead_letters.name, "no offsets say which letters have been replayed")
    return {}


def _letters_of(topic: str, messages: list[Message]) -> dict[_Origin, _Letter]:
    letters = {}
    for message in messages:
        facts = explanation_of(message)
        if facts.get("topic") == topic and facts.get("reason") != REPLAY_IN_DOUBT:  # A rebuild settles those.
            origin = _Origin(*(int(facts.get(name, -1)) for name in _Origin._fields))
            letters[origin] = _Letter(message, facts.get("service", ""), "omitted" in facts)
    return letters


def _copies(cluster: Cluster, source: Reader, letters: dict[_Origin, _Letter]) -> list[Output]:
    topic = cluster.describe(source.topic)
    fetch = partial(_fetch, cluster, source, topic)
    found = fetch([(at.partition, at.offset) for at, letter in letters.items() if letter.is_omitted])
    records = {}
    for origin, letter in letters.items():
        record = found.get((origin.partition, origin.offset)) if letter.is_omitted else letter.message
        if record is None or (letter.is_omitted and record.timestamp()[1] != origin.timestamp):
            log.warning("can't replay %s[%d]@%d: the topic no longer has it", topic.name, *origin[:2])
        else:
            records[origin] = record
    originals = fetch(
        [_original(at, each) for at, each in records.items() if letters[at].service == "trainer"]
    )
    copies = []
    for origin, record in records.items():
        letter = letters[origin]
        headers = [h for h in headers_of(record) if not h[0].startswith(PREFIX) and h[0] != REPLAY_OF]
        if letter.service == "trainer":
            original = originals.get(_original(origin, record))
            headers.append((REPLAY_OF, _name_of_original(origin, letter, record, original)))
        # Order holds within a partition, and a document may take its time from its message.
        partition = origin.partition if origin.partition in topic.ends else -1
        timestamp = max(0, origin.timestamp) if letter.service == "detector" else 0
        copies.append(Output(topic.name, record.value(), record.key(), headers, partition, timestamp))
    return copies


def _original(origin: _Origin, record: Message) -> Position:
    """Where the record was first sent: it may itself be a replay."""
    named = header_number(replay_header(record))
    return origin.partition, origin.offset if named is None else named


def _name_of_original(origin: _Origin, letter: _Letter, record: Message, original: Message | None) -> bytes:
    """The value of the header `REPLAY_OF`. `original` is what the topic has now where that was."""
    inherited = replay_header(record)
    if inherited.startswith(b"@"):
        return inherited
    if (
        original is not None
        and fingerprint(original).digest == fingerprint(record).digest
        and (inherited or original.timestamp()[1] == origin.timestamp)
    ):
        return b"%d" % (original.offset() or 0)
    # When a replay's own original was refused is not known, so it counts as long ago.
    return b"@%d" % (0 if inherited else letter.message.timestamp()[1])


def _fetch(
    cluster: Cluster, source: Reader, topic: Topic, positions: list[Position]
) -> dict[Position, Message]:
    """The records that the topic has at these positions."""
    beginnings = cluster.beginnings(topic) if positions else {}
    wanted = defaultdict(set)
    for partition, offset in positions:
        if partition in topic.ends and beginnings[partition] <= offset < topic.ends[partition]:
            wanted[partition].add(offset)
    return {
        position_of(message): message
        for partition, offsets in wanted.items()
        for message in source.pick(partition, offsets)
    }
