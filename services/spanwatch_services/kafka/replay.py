"""Puts dead letters back on the topic that they came from, each once."""

from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Message

from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.dead_letters import PREFIX, REPLAY_OF, explanation_of, headers_of
from spanwatch_services.kafka.delivery import open_delivery
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.kafka.locator import Locator, Unlocatable
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.outputs import Output, Result
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets, stored_offsets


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
        copies = offsets_topic.read() if offsets_topic else {}
        stored = group_offsets.stored(dead_letters, set(dead_letters.ends), copies)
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
        if facts.get("topic") == topic:
            origin = _Origin(*(int(facts.get(name, -1)) for name in _Origin._fields))
            letters[origin] = _Letter(message, facts.get("service", ""), "omitted" in facts)
    return letters


def _copies(cluster: Cluster, source: Reader, letters: dict[_Origin, _Letter]) -> list[Output]:
    topic = cluster.describe(source.topic)
    wanted = [at for at, letter in letters.items() if letter.is_omitted or letter.service == "trainer"]
    originals = _fetch(cluster, source, topic, wanted)
    copies = []
    for origin, letter in letters.items():
        record = originals.get(origin) if letter.is_omitted else letter.message
        if record is None:
            log.warning("can't replay %s[%d]@%d: the topic no longer has it", topic.name, *origin[:2])
            continue
        headers = [header for header in headers_of(record) if not header[0].startswith(PREFIX)]
        if origin not in originals:  # The offset that such a header gives may be of another topic.
            headers = [header for header in headers if header[0] != REPLAY_OF]
        if letter.service == "trainer" and REPLAY_OF not in dict(headers):
            refused_at = b"@%d" % letter.message.timestamp()[1]
            headers.append((REPLAY_OF, b"%d" % origin.offset if origin in originals else refused_at))
        # Order holds within a partition, and a document may take its time from its message.
        partition = origin.partition if origin.partition in topic.ends else -1
        timestamp = max(0, origin.timestamp) if letter.service == "detector" else 0
        copies.append(Output(topic.name, record.value(), record.key(), headers, partition, timestamp))
    return copies


def _fetch(cluster: Cluster, source: Reader, topic: Topic, origins: list[_Origin]) -> dict[_Origin, Message]:
    """Those of these records that the topic still has."""
    beginnings = cluster.beginnings(topic) if origins else {}
    wanted = defaultdict(set)
    for partition, offset, _ in origins:
        if partition in topic.ends and beginnings[partition] <= offset < topic.ends[partition]:
            wanted[partition].add(offset)
    return {
        _Origin(partition, message.offset() or 0, message.timestamp()[1]): message
        for partition, offsets in wanted.items()
        for message in source.pick(partition, offsets)
    }
