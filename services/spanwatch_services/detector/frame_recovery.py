"""Where a detector's state comes from when it takes over: the frames topic, or its own memory."""

from collections.abc import Iterator
from dataclasses import dataclass

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message
from msgspec.structs import replace

from spanwatch.errors import BadModel
from spanwatch.events import Detector, Options
from spanwatch.parsing import Fields
from spanwatch.parsing.parser import encode
from spanwatch.records import Document
from spanwatch_services.detector.frame_log import FrameEntry, FrameLog, Position
from spanwatch_services.kafka.cluster import Topic
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.kafka.subscription import first_id, number_of, of_topic
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets, ids_differ, stored_offsets
from spanwatch_services.worker.service import Takeover

_BY_PARTITION = ("offsets", "latest", "fingerprints", "reread_until")  # These parts of a `Position`.


@dataclass(slots=True)
class RestoredMessage:
    """Stands for the message of a document that was read before a restart, should it become a dead letter."""

    document: Document
    fields: Fields
    origin: tuple[str, int, int]  # Its topic, partition and offset.

    def __len__(self) -> int:
        return len(self.document.text)

    def topic(self) -> str:
        return self.origin[0]

    def partition(self) -> int:
        return self.origin[1]

    def offset(self) -> int:
        return self.origin[2]

    def timestamp(self) -> tuple[int, int]:
        return TIMESTAMP_CREATE_TIME, int(self.document.time * 1000)

    def value(self) -> bytes:
        return encode(self.document, self.fields)

    def key(self) -> None:
        return None

    def headers(self) -> None:
        return None


def open_log(takeover: Takeover, topic: Topic) -> FrameLog:
    cluster = takeover.cluster
    beginnings, ends = cluster.beginnings(topic), cluster.high_watermarks(topic)

    def scan() -> Iterator[Message]:
        for messages in read_range(cluster, "detector", topic.name, beginnings, ends, limit=100):
            for message in messages:
                takeover.keep_alive()
                yield message

    return FrameLog(topic.name, topic.id, takeover.max_message_bytes, scan)


def restore(options: Options, frames: FrameLog, takeover: Takeover) -> Detector:
    """The detector of the last checkpoint."""
    found = frames.found
    if found and frames.is_whole:
        state = frames.state()
        counted = ((start, _counted(entry)) for start, entry in frames.read())
        return Detector.restore(options, state, counted)
    if found and not ids_differ(found.topic_id, frames.topic_id):
        raise BadModel("some of its frames are missing or damaged")
    if found or any(takeover.committed.values()):
        log.error("the frames topic has been emptied, so the baselines are lost; warming up again")
    frames.forget_all()
    return Detector(options)


def position_of(frames: FrameLog, takeover: Takeover) -> Position:
    """The position of the last checkpoint, in the topics that are read now."""
    inputs, join = takeover.inputs, takeover.inputs.subscription.join
    saved = frames.found.position if frames.found else Position("", {}, {})
    if inputs.subscription.has_several and saved.topic_id and not saved.topic_name:  # Format 1 has no name.
        names = {topic.id: name for name, topic in inputs.topics.items()}
        saved = replace(saved, topic_name=names.get(saved.topic_id, ""))
    stored = _by_topic(saved) if frames.found else {}
    committed = inputs.split(takeover.committed)
    if not inputs.subscription.has_several:
        topic = takeover.topic
        name = topic.name if saved.topic_ids else saved.topic_name  # A copy of a topic has another name.
        return _located(stored.get(name), topic, committed[topic.name], takeover)
    found = {
        name: _located(stored.get(name), topic, committed[name], takeover)
        for name, topic in inputs.topics.items()
    }
    return replace(
        saved,
        topic_id="",
        topic_ids={name: each.topic_id for name, each in found.items()},
        **{part: join({name: getattr(each, part) for name, each in found.items()}) for part in _BY_PARTITION},
    )


def _by_topic(position: Position) -> dict[str, Position]:
    """Each topic's position, as it would be if that topic were read alone."""
    if not position.topic_ids:
        return {position.topic_name: position}
    return {
        name: replace(
            position,
            topic_id=topic_id,
            topic_name=name,
            topic_ids={},
            **{part: of_topic(getattr(position, part), first_id(name)) for part in _BY_PARTITION},
        )
        for name, topic_id in position.topic_ids.items()
    }


def _located(position: Position | None, topic: Topic, committed: Offsets, takeover: Takeover) -> Position:
    if position is None:
        return Position(topic.id, committed, {}, topic.name)
    stored = stored_offsets(position.topic_id, position.offsets, position.fingerprints)
    offsets, continues = takeover.locate(stored, position.topic_name)
    if continues:
        return replace(
            position, topic_id=topic.id or position.topic_id, offsets=offsets, topic_name=topic.name
        )
    if stored:
        log.warning("%s has been recreated, or is another topic; reading what is new in it", topic.name)
    return Position(topic.id, offsets | committed, {}, topic.name)


def sources_of(entry: FrameEntry, position: Position, fields: Fields) -> list[RestoredMessage]:
    """A document of a topic that is no longer read gets no topic's name."""
    topics = position.topic_ids or [position.topic_name]
    names = {0: position.topic_name} | {first_id(name): name for name in topics}
    return [
        RestoredMessage(document, fields, (names.get(p - number_of(p), ""), number_of(p), offset))
        for document, p, offset in zip(entry.documents, entry.partitions, entry.offsets, strict=True)
    ]


def _counted(entry: FrameEntry) -> list[Document]:
    refused = set(entry.refused)
    return [document for index, document in enumerate(entry.documents) if index not in refused]
