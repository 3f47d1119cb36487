"""The snapshot to label with: that of a model file, or whichever is current in Redis."""

import threading

from spanwatch.labeling import Snapshot
from spanwatch_services.logs import log
from spanwatch_services.model_store import follower
from spanwatch_services.model_store.model_files import load_model
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker import health


class LiveModel:
    """Any thread may read `snapshot`. Read it once for a batch, since a newer one can replace it at any time.

    `role` names the process in its metrics.
    """

    def __init__(self, settings: Settings, role: str) -> None:
        self._settings = settings
        self._role = role
        self.snapshot: Snapshot | None = None  # Once set, it is only ever replaced, in one assignment.

    def start(self, stop: threading.Event) -> None:
        """Load the model file, or else follow Redis from a background thread until `stop` is set."""
        if path := self._settings.model:
            self.snapshot = load_model(path).snapshot()
            follower.report(self.snapshot, path.stat().st_mtime)
            return
        store = SnapshotStore(Storage(self._settings))
        if store.catalog().wanted() is None:
            log.info("no snapshot yet; waiting for a trainer to publish one")
        following = follower.Follower(store, self._use, self._role)
        following.poll()
        health.repeat(following.poll, follower.POLL_SECONDS, stop)

    def problem(self) -> str | None:
        """Why nothing can be labeled yet, if so."""
        return "waiting for a first snapshot" if self.snapshot is None else None

    def _use(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
