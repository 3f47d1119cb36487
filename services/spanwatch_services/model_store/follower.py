"""Keeps a process's snapshot current, from a background thread, while the old one goes on labeling."""

import threading
import time
from collections.abc import Callable

from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from spanwatch.errors import BadModel, SpanwatchError
from spanwatch.labeling import Snapshot
from spanwatch_services.logs import log
from spanwatch_services.model_store.pins import lost_snapshot
from spanwatch_services.model_store.snapshot_store import Catalog, Pin, SnapshotEntry, SnapshotStore
from spanwatch_services.stored_json import Damaged
from spanwatch_services.worker.metrics import DEPENDENCY_UP

POLL_SECONDS = 0.2
RETRY_DAMAGED_SECONDS = 30

PUBLISHED = Gauge("spanwatch_snapshot_timestamp_seconds", "When the snapshot in use was published")
RECORDS = Gauge("spanwatch_snapshot_records", "Records that the snapshot in use has learned")
PINNED = Gauge("spanwatch_snapshot_pinned", "1 while classifiers are pinned to one snapshot")
STALE = Gauge(
    "spanwatch_snapshot_stale_seconds", "Time since the snapshot in use was last seen to be current"
)
FAILURES = Counter("spanwatch_snapshot_failures", "Snapshots that were damaged or had a newer format")


def report(snapshot: Snapshot, published: float) -> None:
    PUBLISHED.set(published)
    RECORDS.set(snapshot.records)


class Follower:
    def __init__(self, store: SnapshotStore, use: Callable[[Snapshot | None], None], role: str) -> None:
        self._use = use
        self._store = store
        self._entry: SnapshotEntry | None = None
        self._refused: tuple[SnapshotEntry, float] | None = None
        self.pin = Pin()  # The latest decision that we know of.
        self._lock = threading.RLock()
        self._confirmed = time.monotonic()
        self._redis_up = DEPENDENCY_UP.labels(role, "redis")
        STALE.set_function(lambda: time.monotonic() - self._confirmed)

    def poll(self) -> None:
        """Never fails: whatever happens to Redis, the snapshot that we have is still good."""
        try:
            with self._lock:
                self._follow(self._store.catalog())
        except SpanwatchError as error:
            log.warning("%s; keeping the current snapshot, if any", error)
            self._redis_up.set(isinstance(error, BadModel))
        else:
            self._redis_up.set(1)

    def remember(self, pin: Pin) -> None:
        """Obey a decision that Redis may have lost, even if that leaves no snapshot to use."""
        with self._lock:
            if pin.decided <= self.pin.decided:
                return
            self.pin = pin
            self.poll()
            if self._entry and self.pin.id not in (None, self._entry.id):
                self._entry = None
                self._use(None)

    def _follow(self, catalog: Catalog) -> None:
        if catalog.decided >= self.pin.decided:
            self.pin = catalog.pin
        else:
            if self.pin.id:
                log.error("Redis has lost the pin; holding to %s", self.pin.id)
            catalog = replace(catalog, pinned=self.pin.id)
        PINNED.set(catalog.pinned is not None)
        wanted, current = catalog.wanted(), self._entry
        if wanted is None:
            if catalog.pinned:
                log.error("%s", lost_snapshot(catalog.pinned))
            elif current is None:
                self._confirmed = time.monotonic()
            return
        if current and wanted.id == current.id:
            self._entry = wanted
        elif current and wanted.time < current.time and not catalog.pinned:
            return  # Redis went back in time. The trainer will catch up and publish again.
        elif not self._load(wanted):
            return
        self._confirmed = time.monotonic()

    def _load(self, entry: SnapshotEntry) -> bool:
        if self._refused and self._refused[0] == entry and time.monotonic() < self._refused[1]:
            return False
        try:
            snapshot = self._store.load(entry)
        except BadModel as error:
            if entry in self._store.catalog().entries:  # Otherwise it was merely retired while we read it.
                self._refused = (entry, time.monotonic() + RETRY_DAMAGED_SECONDS)
                FAILURES.inc()
                reason = "it is damaged; restart the trainer" if isinstance(error, Damaged) else error
                log.error("can't use snapshot %s: %s", entry.id, reason)
            return False
        if self._entry and entry.records < self._entry.records / 2:
            log.warning("the model has shrunk from %d records to %d", self._entry.records, entry.records)
        (log.debug if self._entry else log.info)("using snapshot %s, of %d records", entry.id, entry.records)
        self._entry = entry
        self._use(snapshot)
        report(snapshot, entry.time)
        return True
