"""Finds where stored offsets lie in the topic that has their topic's name now.

That may be the same topic, a copy of it on another cluster, or a new one. The topic's id can't tell: a broker
may not say it, and a copy has another. So the record before each offset is looked up by its fingerprint.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import Message

from spanwatch.errors import SpanwatchError
from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.reader import fingerprint, read_range
from spanwatch_services.logs import log
from spanwatch_services.offsets import (
    Fingerprint,
    Fingerprints,
    History,
    Offsets,
    StoredOffset,
    StoredOffsets,
    ids_differ,
    is_known,
    stored_offsets,
)

SEARCH_RECORDS = 1_000_000  # The most that one search reads.
_GLANCE_RECORDS = 10_000  # The most that is read, from a record's time on, in a topic of an unrelated name.
_LOOK_BACK = 64  # Offsets in which to expect a record among commit markers and aborted records.


class Located(NamedTuple):
    offsets: Offsets
    continues: bool  # False if the records before these offsets are not those that were handled.


class Unlocatable(SpanwatchError):
    """Going on might repeat records or skip them, so a person must choose."""

    def __init__(self, where: str, reason: str) -> None:
        super().__init__(
            f"can't tell where to go on in {where}, as {reason}; run once with --offset-reset earliest (may"
            " repeat records), latest (may skip some), a time, or stored (if the offsets still apply)"
        )


class _Position(NamedTuple):
    offset: int
    last: Fingerprint | None
    continues: bool = True


class Locator:
    """For one resumption, since it remembers its answers. `group` is one that this user may use."""

    def __init__(
        self, cluster: Cluster, group: str, topic: Topic, keep_alive: Callable[[], None] = lambda: None
    ) -> None:
        self._cluster, self._group, self._topic, self._keep_alive = cluster, group, topic, keep_alive
        self._positions: dict[tuple[int, StoredOffset], _Position] = {}
        self._beginnings: Offsets = {}
        self._highs: Offsets = {}

    def locate(self, stored: StoredOffsets, topic_name: str = "") -> Located:
        """`topic_name` is that under which the offsets were stored, if it is known."""
        is_namesake = self._is_namesake(topic_name or self._topic.name)
        asked = [(p, entry._replace(metadata="")) for p, entry in stored.items() if p in self._topic.ends]
        if new := [key for key in asked if key not in self._positions]:
            self._refresh_bounds()
            records = self._last_in({p: range(e.last.offset, e.last.offset + 1) for p, e in new if e.last})
            for partition, entry in new:
                try:
                    position = self._find_position(partition, entry, records.get(partition), is_namesake)
                except Unlocatable as problem:
                    position = self._as_chosen(partition, entry, problem)
                self._positions[partition, entry] = position
        positions = {key[0]: self._positions[key] for key in asked}
        offsets = {partition: position.offset for partition, position in positions.items()}
        return Located(offsets, any(position.continues for position in positions.values()))

    def inherited(self, history: History, inputs: Mapping[str, Topic]) -> StoredOffsets:
        """For a topic with no offsets, which may be a copy under another name: those of its original.

        A topic that is still among the `inputs` is no original, since the user has asked for both.
        """
        offsets: Offsets = {}
        metadata = ""
        for (name, topic_id), stored in history.items():
            is_read = name in inputs and not ids_differ(topic_id, inputs[name].id)
            if not is_read and (self._is_namesake(name) or self._holds_a_last_record(stored)):
                for partition, offset in self.locate(stored, name).offsets.items():
                    if offset >= offsets.get(partition, 0):
                        offsets[partition], metadata = offset, stored[partition].metadata
        return stored_offsets(self._topic.id, offsets, self.fingerprints(offsets), metadata)

    def fingerprints(self, offsets: Offsets) -> Fingerprints:
        """Of the records before these offsets: as they were stored, or else read from the topic.

        Where there is no such record, the present time stands in: a copy with nothing older is read whole.
        """
        if not any(offsets.values()):
            return {}
        self._refresh_bounds()
        known = {}
        for (partition, _), (offset, last, _) in self._positions.items():
            if last and offsets.get(partition) == max(offset, self._beginnings[partition]):
                known[partition] = last
        wanted = {p: range(end - _LOOK_BACK, end) for p, end in offsets.items() if end and p not in known}
        absent = {p: Fingerprint(offsets[p] - 1, int(time.time() * 1000), 0) for p in wanted}
        return absent | self._last_in(wanted) | known

    def _is_namesake(self, name: str) -> bool:
        """MirrorMaker puts the name of a cluster before that of a topic."""
        shorter, longer = sorted([f".{name}", f".{self._topic.name}"], key=len)
        return longer.endswith(shorter)

    def _holds_a_last_record(self, stored: StoredOffsets) -> bool:
        self._refresh_bounds()
        wanted = {partition: entry.last for partition, entry in stored.items() if entry.last}
        for partition, last in wanted.items():
            first = self._cluster.offsets_at(self._topic, max(0, last.timestamp)).get(partition)
            if first is not None and self._copies_of(last, partition, first, _GLANCE_RECORDS):
                return True
        return False

    def _copies_of(self, last: Fingerprint, partition: int, first: int, most: int) -> list[Fingerprint]:
        matches = []
        for found in map(fingerprint, self._read({partition: range(first, first + most)})):
            if (found.timestamp, found.digest) == (last.timestamp, last.digest):
                matches.append(found)
            elif matches and found.timestamp > last.timestamp:
                break
        return matches

    def _refresh_bounds(self) -> None:
        self._beginnings = self._cluster.beginnings(self._topic)
        self._highs = self._cluster.high_watermarks(self._topic)

    def _find_position(
        self, partition: int, stored: StoredOffset, record: Fingerprint | None, is_namesake: bool
    ) -> _Position:
        """`record` is what the topic has at the offset of the last one handled."""
        last, beginning = stored.last, self._beginnings[partition]
        is_same = is_known(stored.topic_id) and stored.topic_id == self._topic.id
        may_be_same = is_same or (is_namesake and not ids_differ(stored.topic_id, self._topic.id))
        if last is None:
            if may_be_same:
                return _Position(stored.offset, None)
            if stored.offset and is_namesake and beginning < self._highs[partition]:
                raise self._problem(partition, "the topic has a new id, and its offset has no fingerprint")
            return _Position(beginning, None, continues=False)
        if record == last:
            return _Position(stored.offset if is_same else last.offset + 1, last)
        if may_be_same and record is None and last.offset < self._highs[partition]:  # Expired or compacted.
            return _Position(stored.offset, last)
        if is_same:
            newer = self._cluster.offsets_at(self._topic, last.timestamp + 1).get(partition)
            offset = min(last.offset, self._highs[partition] if newer is None else newer)
            log.error("%s[%d] has lost records that were read; going back", self._topic.name, partition)
            return _Position(offset, None)
        return self._search(partition, last, record, is_namesake)

    def _search(
        self, partition: int, last: Fingerprint, record: Fingerprint | None, is_namesake: bool
    ) -> _Position:
        """The position in a topic that is new, or is a copy with other offsets."""
        high = self._highs[partition]
        first = self._cluster.offsets_at(self._topic, max(0, last.timestamp)).get(partition, high)
        matches = self._copies_of(last, partition, first, SEARCH_RECORDS)
        if len(matches) == 1:
            log.info(
                "%s[%d] is a copy; going on at offset %d", self._topic.name, partition, matches[0].offset + 1
            )
            return _Position(matches[0].offset + 1, matches[0])
        if matches:
            raise self._problem(partition, "it is a copy, and holds the last record handled more than once")
        if (record and record.digest == last.digest) or last.digest in self._first_digests:
            raise self._problem(partition, "the last record handled is there with another time or partition")
        if is_namesake and self._cluster.offsets_at(self._topic, 0).get(partition, high) < first:
            raise self._problem(partition, "it lacks the last record handled, but holds older ones")
        return _Position(self._beginnings[partition], None, continues=False)

    @cached_property
    def _first_digests(self) -> set[int]:
        """These show a copy that was made without its timestamps or its partitioning."""
        each = SEARCH_RECORDS // len(self._beginnings)
        starts = {partition: range(first, first + each) for partition, first in self._beginnings.items()}
        return {fingerprint(message).digest for message in self._read(starts)}

    def _as_chosen(self, partition: int, stored: StoredOffset, problem: Unlocatable) -> _Position:
        if (choice := self._cluster.settings.offset_reset) is None:
            raise problem
        log.warning("%s[%d] goes on from %s, as offset_reset says", self._topic.name, partition, choice)
        if choice == "stored":
            return _Position(stored.offset, None)
        return _Position(self._cluster.starts(self._topic, choice)[partition], None, continues=False)

    def _problem(self, partition: int, reason: str) -> Unlocatable:
        return Unlocatable(f"{self._topic.name}[{partition}]", reason)

    def _last_in(self, ranges: dict[int, range]) -> Fingerprints:
        last = {message.partition() or 0: message for message in self._read(ranges)}
        return {partition: fingerprint(message) for partition, message in last.items()}

    def _read(self, ranges: dict[int, range]) -> Iterator[Message]:
        starts = {p: max(offsets.start, self._beginnings[p]) for p, offsets in ranges.items()}
        ends = {p: min(offsets.stop, self._highs[p]) for p, offsets in ranges.items()}
        starts = {p: start for p, start in starts.items() if start < ends[p]}
        for messages in read_range(self._cluster, self._group, self._topic.name, starts, ends):
            self._keep_alive()
            yield from messages
