"""The topics that a worker reads: one, a list, or those that match a pattern.

Offsets, clocks and stored state are all keyed by a partition id, which is an int. With one topic it is the
partition's number. With several, a hash of the topic's name fills the bits above that number, so that every
worker gives a partition the same id, whichever other topics it has seen.
"""

import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from operator import methodcaller
from typing import NamedTuple, Self, TypeVar

from confluent_kafka import Message
from xxhash import xxh3_64_intdigest

from spanwatch.errors import SpanwatchError
from spanwatch_services.kafka.cluster import Cluster, MissingTopic, Topic
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.groups.topics import TopicSettings

PARTITION_BITS = 20
LISTING_SECONDS = 5  # Between two listings of all topics, which is a large answer on a large cluster.

T = TypeVar("T")
PartitionOf = Callable[[Message], int]
"""Gives the id of a message's partition."""

partition_number: PartitionOf = methodcaller("partition")


class NamedPartition(NamedTuple):
    topic: str
    partition: int


class NoMatch(MissingTopic):
    def __init__(self, pattern: str) -> None:
        SpanwatchError.__init__(self, f"no topic matches {pattern}, other than those that spanwatch writes")


@cache
def first_id(topic: str) -> int:
    """The id of the topic's partition 0, among several topics. It is positive, and fits in 63 bits."""
    return (xxh3_64_intdigest(topic.encode()) >> (PARTITION_BITS + 1) or 1) << PARTITION_BITS


def number_of(partition_id: int) -> int:
    """The partition's number within its topic."""
    return partition_id % 2**PARTITION_BITS


def of_topic(by_id: Mapping[int, T], first: int) -> dict[int, T]:
    """The entries of the topic whose partition 0 has the id `first`, by partition number."""
    return {number_of(key): value for key, value in by_id.items() if key - number_of(key) == first}


class Subscription:
    def __init__(self, name: str, listed: Collection[str] = (), excluded: Collection[str] = ()) -> None:
        """`name` is a topic, or else the text of a list or a pattern. A pattern skips the `excluded`."""
        self.name = name
        self._pattern = re.compile(name) if name.startswith("^") else None
        self._excluded = excluded
        self._names = [] if self._pattern else sorted(listed or [name])
        self._listed_until = 0.0
        self.has_several = len(self._names) != 1
        self._topics = {self.first_id(topic): topic for topic in self._names}  # All that it has ever had.
        self.partition_of: PartitionOf = _partition_id if self.has_several else partition_number

    @classmethod
    def of(cls, settings: TopicSettings, role_or_name: str) -> Self:
        return cls(settings.topic(role_or_name), settings.listed(role_or_name), settings.unmatched_topics())

    def first_id(self, topic: str) -> int:
        return first_id(topic) if self.has_several else 0

    def named_partition(self, partition_id: int) -> NamedPartition:
        number = number_of(partition_id)
        return NamedPartition(self._topics[partition_id - number], number)

    def join(self, by_topic: Mapping[str, Mapping[int, T]]) -> dict[int, T]:
        """From entries by topic and partition number to entries by partition id."""
        return {
            self.first_id(topic) + number: value
            for topic, entries in by_topic.items()
            for number, value in entries.items()
        }

    def names(self, cluster: Cluster) -> list[str]:
        """In alphabetical order."""
        if self._pattern and time.monotonic() > self._listed_until:
            found = filter(self._pattern.match, cluster.metadata().topics)
            names = sorted(name for name in found if name not in self._excluded and name[0] != "_")
            self._topics |= {first_id(name): name for name in names}
            self._names, self._listed_until = names, time.monotonic() + LISTING_SECONDS
        return self._names

    def describe(self, cluster: Cluster) -> "Inputs":
        """A topic that was named must exist. One that matched may have been deleted since."""
        topics = {}
        for name in self.names(cluster):
            with suppress(*([MissingTopic] if self._pattern else [])):
                topics[name] = cluster.describe(name)
        if not topics:
            raise NoMatch(self.name)
        return Inputs(self, topics)


class Inputs:
    """The topics of a subscription, as the broker described them."""

    def __init__(self, subscription: Subscription, topics: dict[str, Topic]) -> None:
        self.subscription, self.topics = subscription, topics
        self.ends: Offsets = subscription.join({name: topic.ends for name, topic in topics.items()})

    def split(self, by_id: Mapping[int, T]) -> dict[str, dict[int, T]]:
        """From entries by partition id to entries by topic and partition number. Every topic is a key."""
        return {name: of_topic(by_id, self.subscription.first_id(name)) for name in self.topics}

    def ids(self, partitions: Iterable[NamedPartition]) -> frozenset[int]:
        """Of those partitions that these topics have."""
        first = self.subscription.first_id
        known = (first(topic) + number for topic, number in partitions if topic in self.topics)
        return frozenset(known).intersection(self.ends)


def _partition_id(message: Message) -> int:
    return first_id(message.topic()) + message.partition()  # type: ignore[operator]
