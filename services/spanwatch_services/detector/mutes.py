"""The mutes of a running detector: a compacted topic, with one record for each phrase."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec

from spanwatch.errors import SpanwatchError
from spanwatch.events.reporting.redaction import REDACTED
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, MissingTopic
from spanwatch_services.kafka.delivery import Sender
from spanwatch_services.kafka.reader import read_range

MAX_PHRASE_CHARACTERS = 500


class Mute(msgspec.Struct, frozen=True):
    phrase: str
    until: float | None = None  # Seconds since the epoch. None: until it is removed.


class MuteTopic:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._name = cluster, cluster.settings.topic("mutes")
        self._read_to: object = None  # The topic's id and ends, when `_mutes` was read.
        self._mutes: list[Mute] = []

    def read(self) -> list[Mute]:
        """All of them, expired ones too. If none has changed, it only asks where the topic ends."""
        try:
            topic = self._cluster.describe(self._name)
        except MissingTopic:
            return []
        if self._read_to != (topic.id, topic.ends):
            starts = self._cluster.beginnings(topic)
            batches = read_range(self._cluster, "detector", self._name, starts, topic.ends)
            values = {message.key(): message.value() for messages in batches for message in messages}
            self._mutes = [mute for value in values.values() if value and (mute := _decoded(value))]
            self._read_to = topic.id, topic.ends
        return self._mutes

    def in_force(self) -> list[Mute]:
        return [mute for mute in self.read() if mute.until is None or mute.until > time.time()]

    def add(self, phrase: str, seconds: float | None = None) -> Mute:
        """Mute a phrase from the next frame that closes, for so long or for good."""
        if len(phrase) > MAX_PHRASE_CHARACTERS:
            raise SpanwatchError(f"a muted phrase may have at most {MAX_PHRASE_CHARACTERS} characters")
        if not any(map(str.isalnum, phrase)):
            raise SpanwatchError(f"can't mute {phrase!r}: punctuation is never part of a phrase")
        if phrase.strip() == REDACTED:
            raise SpanwatchError(f"{REDACTED} only stands for a hidden phrase; give the words themselves")
        topics.create(self._cluster, "mutes")
        mute = Mute(" ".join(phrase.split()), None if seconds is None else time.time() + seconds)
        self._write(phrase, msgspec.json.encode(mute))
        return mute

    def remove(self, phrase: str) -> None:
        if _key(phrase) not in {_key(mute.phrase) for mute in self.read()}:
            raise SpanwatchError(f"{phrase!r} is not muted in {self._name}")
        self._write(phrase, None)

    def _write(self, phrase: str, value: bytes | None) -> None:
        sender = Sender(self._cluster, [self._name])
        sender.produce(self._name, value, _key(phrase))
        sender.flush()


def phrase_to_mute(alert: Mapping[str, Any]) -> str:
    """The part of an alert's title that stays the same when it comes again. The alert is in its wire form."""
    title: str = alert["phrases"][0]["text"]
    if title == REDACTED:
        return ""
    if alert["kind"] in ("number", "volume"):
        return title.rpartition(": ")[0]
    return title.partition(" = ")[2] if alert["kind"] == "value" else title.removesuffix("…")


def _key(phrase: str) -> bytes:
    return " ".join(phrase.casefold().split()).encode()


def _decoded(value: bytes) -> Mute | None:
    """None for a record that some other program wrote."""
    try:
        return msgspec.json.decode(value, type=Mute)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
