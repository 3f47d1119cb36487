"""A trainer on a topic and a Redis in memory, driven as the consume loop drives it."""

import dataclasses

from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.offsets import stored_offsets
from spanwatch_services.trainer.service import Trainer
from tests.services.fake_kafka import FakeCluster


class Offline:
    """Needs the `fake_redis` fixture."""

    def __init__(self):
        self.kafka = FakeCluster()
        self.group = {}  # The committed offsets.
        self.letters = []
        self._defaults = dataclasses.replace(self.kafka.settings, snapshot_interval=0)
        storage = Storage(self._defaults)
        self.state, self.snapshots = StateStore(storage), SnapshotStore(storage)

    def start(self, **settings):
        """A new process, which reads to the end of the topic."""
        self.kafka.settings = dataclasses.replace(self._defaults, **settings)
        self.trainer = Trainer(self.kafka.settings)
        return self.resume()

    def resume(self):
        """The same process, after an outage."""
        takeover = self.kafka.takeover(self.group)
        self._offsets = self.trainer.resume(takeover) or takeover.starts()
        return self.send([])

    def send(self, records, **options):
        batch = self.kafka.send(records, **options).batch(self._offsets)
        self.letters += self.trainer.process(batch).dead_letters
        self.trainer.store(batch.offsets)
        self.trainer.finish_batch()
        self.trainer.stop()  # It publishes now, and not when the next snapshot is due.
        self._offsets = batch.offsets
        self.group = stored_offsets(
            self.kafka.id, batch.offsets, batch.fingerprints, self.trainer.offset_metadata
        )
        return self

    @property
    def model(self):
        return self.state.read()
