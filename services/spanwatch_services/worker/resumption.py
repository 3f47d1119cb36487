"""Finds a worker's place in each of its topics, after a start, a rebalance or an outage."""

from collections.abc import Callable, Set

from spanwatch_services.errors import Rebalance
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.delivery import AtLeastOnce
from spanwatch_services.kafka.group import GroupMember
from spanwatch_services.kafka.locator import Located, Locator
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.kafka.subscription import Inputs
from spanwatch_services.offsets import Commit, Fingerprints, Offsets, StoredOffsets, stored_offsets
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
        self, partitions: Set[int], group: GroupMember, delivery: AtLeastOnce
    ) -> tuple[Offsets, Fingerprints]:
        """Has the service resume, and gives the place from which to read each of these partitions."""
        inputs = self._inputs
        split = inputs.split(dict.fromkeys(partitions))
        owned = {name: set(numbers) for name, numbers in split.items() if numbers}
        stored = self._stored(owned, group, delivery)
        if not stored and not self._service.single:
            stored = self._start_group(owned, group, delivery)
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
        )
        resumed = self._service.resume(takeover)
        by_topic = inputs.split(resumed if stored or resumed else self._starts())
        offsets, fingerprints = {}, {}
        for name, numbers in owned.items():
            starts = by_topic[name]
            if not starts and name not in stored:  # The topic has been added since the group began.
                starts = self._cluster.beginnings(inputs.topics[name])
            offsets[name] = self._points[name].within_log(numbers, starts)
            fingerprints[name] = self._locators[name].fingerprints(offsets[name])
        return self._join(offsets), self._join(fingerprints)

    def _stored(self, owned: dict[str, set[int]], group: GroupMember, delivery: AtLeastOnce) -> Commit:
        """The group's offsets, for the topics that have any. Only a new group has none at all."""

        def look_up(name: str, numbers: set[int]) -> Commit:
            self._keep_alive()
            found = group.stored(self._inputs.topics[name], numbers, delivery.offsets_topic, self._keep_alive)
            return {name: found} if found else {}

        stored: Commit = {}
        for name, numbers in owned.items():
            stored |= look_up(name, numbers)
        for name, topic in self._inputs.topics.items():
            if not stored and name not in owned:
                stored = look_up(name, set(topic.ends))
        return stored

    def _start_group(self, owned: dict[str, set[int]], group: GroupMember, delivery: AtLeastOnce) -> Commit:
        """One member commits the start of every partition. So one with no offset has been added since."""
        if 0 not in owned.get(min(self._inputs.topics), ()):
            raise Rebalance("the member that has partition 0 has yet to start the new group")
        stored = {}
        for name, point in self._points.items():
            if delivery.offsets_topic is None:
                output = self._cluster.settings.topic((*self._service.writes, "dead-letters")[0])
                starts = point.of_group_that_may_have_expired(output)
            else:
                starts = point.of_new_group()
            fingerprints = self._locators[name].fingerprints(starts)
            stored[name] = stored_offsets(self._inputs.topics[name].id, starts, fingerprints)
        if not delivery.commit_batch(Result(), group, stored).has_committed_offsets:
            raise Rebalance
        return stored

    def _starts(self) -> Offsets:
        return self._join({name: point.of_new_group() for name, point in self._points.items()})

    def _locate(self, stored: StoredOffsets, topic_name: str) -> Located:
        """A lone topic may have had another name when the offsets were stored."""
        subscription = self._inputs.subscription
        name = topic_name if subscription.has_several else min(self._locators)
        return self._locators[name].locate(stored, topic_name)
