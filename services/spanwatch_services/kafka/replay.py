"""Puts dead letters back on the topic that they came from, each once."""

from contextlib import closing

from confluent_kafka import Message

from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.dead_letters import PREFIX, explanation_of, headers_of
from spanwatch_services.kafka.delivery import open_delivery
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.kafka.outputs import Output, Result
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.logs import log


def replay(cluster: Cluster, topic: str) -> int:
    """Replay the dead letters of `topic` that no earlier call has, and count them."""
    settings, group = cluster.settings, f"replay.{topic}"
    letters = cluster.describe(settings.topic("dead-letters"))
    delivery = open_delivery(cluster, "replay", [topic], f"{settings.name}.{group}")
    partitions = {str(partition): partition for partition in cluster.partitions(topic)}
    seen = set()
    count = 0
    with (
        closing(GroupOffsets(cluster, group)) as group_offsets,
        closing(Reader(cluster, group, letters.name)) as reader,
        closing(Reader(cluster, group, topic)) as source,
    ):
        done = group_offsets.committed(letters, set(letters.ends))
        reader.seek({p: max(first, done.get(p, 0)) for p, first in cluster.beginnings(letters).items()})
        for batch in reader.read_to(letters.ends):
            outputs = []
            for letter in batch:
                facts = explanation_of(letter)
                # A trainer that crashes can report a record twice.
                origin = tuple(facts.get(name) for name in ("partition", "offset", "timestamp"))
                if facts.get("topic") == topic and origin not in seen:
                    seen.add(origin)
                    original = _fetch(cluster, source, facts) if "omitted" in facts else letter
                    if original is not None:
                        outputs.append(_again(original, facts, partitions))
            offsets = {p: min(position, letters.ends[p]) for p, position in reader.positions.items()}
            delivery.commit_batch(Result(outputs=outputs), group_offsets, letters, offsets)
            count += len(outputs)
    return count


def _again(original: Message, facts: dict[str, str], partitions: dict[str, int]) -> Output:
    """Order holds within a partition, and a document may take its time from its message: keep both."""
    headers = [header for header in headers_of(original) if not header[0].startswith(PREFIX)]
    partition = partitions.get(facts.get("partition", ""), -1)
    timestamp = max(0, int(facts["timestamp"])) if facts.get("service") == "detector" else 0
    return Output(facts["topic"], original.value(), original.key(), headers, partition, timestamp)


def _fetch(cluster: Cluster, source: Reader, facts: dict[str, str]) -> Message | None:
    """The message behind a dead letter that doesn't carry its bytes."""
    partition, offset = int(facts["partition"]), int(facts["offset"])
    topic = cluster.describe(source.topic)
    if cluster.beginnings(topic).get(partition, offset + 1) <= offset < topic.ends[partition]:
        source.seek({partition: offset})
        for batch in source.read_to({partition: offset + 1}, limit=1):
            if batch and str(batch[0].timestamp()[1]) == facts["timestamp"]:
                return batch[0]
    log.warning("can't replay %s[%d]@%d: the topic no longer has it", source.topic, partition, offset)
    return None
