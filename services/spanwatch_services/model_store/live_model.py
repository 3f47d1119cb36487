"""The snapshot to label with: that of a model file, or whichever is current in Redis."""

import threading

from spanwatch.labeling import Snapshot
from spanwatch_services.logs import log
from spanwatch_services.model_store import follower
from spanwatch_services.model_store.model_files import load_snapshot
from spanwatch_services.model_store.pins import lost_snapshot
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import Pin, SnapshotStore
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker import health


class LiveModel:
    """Any thread may read `snapshot`. Read it once for a batch, since a newer one can replace it at any time.

    `role` names the process in its metrics.
    """

    def __init__(self, settings: Settings, role: str) -> None:
        self._settings = settings
        self._role = role
        self.snapshot: Snapshot | None = None  # Once set, only `remember` can take it away.
        self._follower: follower.Follower | None = None
        self._remembered = Pin()  # For a follower that has yet to start.

    def start(self, stop: threading.Event) -> None:
        """Load the model file, or else follow Redis from a background thread until `stop` is set."""
        if path := self._settings.model:
            self.snapshot = load_snapshot(path)
            follower.report(self.snapshot, path.stat().st_mtime)
            return
        store = SnapshotStore(Storage(self._settings))
        if store.catalog().wanted() is None:
            log.info("no snapshot yet; waiting for a trainer to publish one")
        self._follower = follower.Follower(store, self._use, self._role)
        self._follower.remember(self._remembered)
        self._follower.poll()
        health.repeat(self._follower.poll, follower.POLL_SECONDS, stop)

    def problem(self) -> str | None:
        """Why nothing can be labeled yet, if so."""
        if self.snapshot is not None:
            return None
        return lost_snapshot(self.pin.id) if self.pin.id else "waiting for a first snapshot"

    @property
    def follows_redis(self) -> bool:
        return self._follower is not None

    @property
    def pin(self) -> Pin:
        return self._follower.pin if self._follower else Pin()

    def remember(self, pin: Pin) -> None:
        """Obey a pin that an earlier process saw, and that Redis may have lost since."""
        self._remembered = pin
        if self._follower:
            self._follower.remember(pin)

    def _use(self, snapshot: Snapshot | None) -> None:
        self.snapshot = snapshot
