"""Finds a worker's place in each of its topics, after a start, a rebalance or an outage."""

from collections.abc import Callable, Iterable, Set
from functools import cached_property

from spanwatch_services.errors import Rebalance
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.delivery import AtLeastOnce
from spanwatch_services.kafka.group import GroupMember
from spanwatch_services.kafka.locator import Located, Locator
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.kafka.subscription import Inputs
from spanwatch_services.offsets import Commit, Fingerprints, History, Offsets, StoredOffsets, stored_offsets
from spanwatch_services.worker.metrics import WorkerMetrics
from spanwatch_services.worker.service import Service, Takeover
from spanwatch_services.worker.starting_point import StartingPoint


class Resumption:
    """It is used once. `first_seen` are the inputs as they were when the process began."""

    def __init__(
        self,
        cluster: Cluster,
        service: Service,
        inputs: Inputs,
        first_seen: Inputs,
        metrics: WorkerMetrics,
        keep_alive: Callable[[], None],
    ) -> None:
        self._cluster, self._service, self._inputs, self._keep_alive = cluster, service, inputs, keep_alive
        self._join = inputs.subscription.join
        self._points = {
            name: StartingPoint(cluster, topic, first_seen.topics.get(name), metrics)
            for name, topic in inputs.topics.items()
        }
        self._locators = {
            name: Locator(cluster, service.role, topic, keep_alive) for name, topic in inputs.topics.items()
        }

    def resume(
        self,
        partitions: Set[int],
        group: GroupMember,
        delivery: AtLeastOnce,
        last_commands: Callable[[], str],
    ) -> tuple[Offsets, Fingerprints]:
        """Has the service resume, and gives the place from which to read each of these partitions."""
        inputs, self._group, self._delivery = self._inputs, group, delivery
        self._keep_alive()
        split = inputs.split(dict.fromkeys(partitions))
        owned = {name: set(numbers) for name, numbers in split.items() if numbers}
        stored = self._stored(owned, self._read_copies())
        if not stored and not self._service.single:
            stored = self._start_group(owned)
        else:
            stored |= self._start_copies({name: owned[name] for name in owned.keys() - stored.keys()})
        committed = {}
        for name, numbers in owned.items():
            ours = {number: entry for number, entry in stored.get(name, {}).items() if number in numbers}
            committed[name] = self._locators[name].locate(ours).offsets
        takeover = Takeover(
            self._cluster,
            inputs,
            committed=self._join(committed),
            max_message_bytes=delivery.max_message_bytes,
            keep_alive=self._keep_alive,
            offset_metadata=[
                each.metadata for _, each in sorted(self._join(stored).items()) if each.metadata
            ],
            starts=self._starts,
            locate=self._locate,
            last_commands=last_commands,
        )
        resumed = self._service.resume(takeover)
        by_topic = inputs.split(resumed if stored or resumed else self._first_offsets())
        offsets, fingerprints = {}, {}
        for name, numbers in owned.items():
            starts = by_topic[name]
            if not starts and name not in stored:  # The topic has been added since the group began.
                starts = self._cluster.beginnings(inputs.topics[name])
            offsets[name] = self._points[name].within_log(numbers, starts)
            fingerprints[name] = self._locators[name].fingerprints(offsets[name])
        return self._join(offsets), self._join(fingerprints)

    def _read_copies(self) -> Commit:
        if (offsets_topic := self._delivery.offsets_topic) is None:
            return {}
        copies = offsets_topic.read(self._keep_alive)
        offsets_topic.mark_obsolete(copies, self._inputs.topics.values())
        return copies

    def _stored(self, owned: dict[str, set[int]], copies: Commit) -> Commit:
        """The group's offsets, for the topics that have any. Only a new group has none at all."""

        def look_up(name: str, numbers: set[int]) -> Commit:
            found = self._group.stored(self._inputs.topics[name], numbers, copies)
            self._keep_alive()
            return {name: found} if found else {}

        stored: Commit = {}
        for name, numbers in owned.items():
            stored |= look_up(name, numbers)
        for name, topic in self._inputs.topics.items():
            if not stored and name not in owned:
                stored = look_up(name, set(topic.ends))
        return stored

    def _start_group(self, owned: dict[str, set[int]]) -> Commit:
        """One member commits the start of every partition. So one with no offset has been added since."""
        topics = self._inputs.topics
        if 0 not in owned.get(min(topics), ()):
            raise Rebalance("the member that has partition 0 has yet to start the new group")
        if inherited := self._inherited(topics):
            return self._commit(inherited)
        stored = {}
        for name, starts in self._inputs.split(self._first_offsets()).items():
            stored[name] = stored_offsets(topics[name].id, starts, self._locators[name].fingerprints(starts))
        return self._commit(stored)

    def _start_copies(self, added: dict[str, set[int]]) -> Commit:
        """Likewise for an added topic that is a copy of one that the group used to read."""
        inherited = self._inherited(added)
        if any(0 not in added[name] for name in inherited):
            ours = {name: each for name, each in inherited.items() if 0 in added[name]}
            self._commit(ours)  # Or two members could wait for each other.
            raise Rebalance("the member that has partition 0 has yet to find the place in a copied topic")
        return self._commit(inherited)

    def _inherited(self, names: Iterable[str]) -> Commit:
        found = {name: self._locators[name].inherited(self._history, self._inputs.topics) for name in names}
        return {name: stored for name, stored in found.items() if stored}

    def _commit(self, stored: Commit) -> Commit:
        if stored and not self._delivery.commit_batch(Result(), self._group, stored).has_committed_offsets:
            raise Rebalance
        return stored

    @cached_property
    def _history(self) -> History:
        offsets_topic = self._delivery.offsets_topic
        return offsets_topic.history(self._keep_alive) if offsets_topic else {}

    def _first_offsets(self) -> Offsets:
        """For a group that has no offsets in these topics. With none in any, it may have lost them all."""
        if self._history or not self._service.writes:
            return self._starts()
        output = self._cluster.settings.topic(self._service.writes[0])
        return self._join(
            {name: p.of_group_that_may_have_expired(output) for name, p in self._points.items()}
        )

    def _starts(self) -> Offsets:
        return self._join({name: point.of_new_group() for name, point in self._points.items()})

    def _locate(self, stored: StoredOffsets, topic_name: str) -> Located:
        """A lone topic may have had another name when the offsets were stored."""
        subscription = self._inputs.subscription
        name = topic_name if subscription.has_several else min(self._locators)
        return self._locators[name].locate(stored, topic_name)
