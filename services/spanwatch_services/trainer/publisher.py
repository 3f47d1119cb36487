"""Decides when the trainer publishes a snapshot, and reports the model to Prometheus."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from spanwatch.errors import BadModel
from spanwatch.labeling import Model
from spanwatch_services.logs import log
from spanwatch_services.model_store.pins import PinKeeper
from spanwatch_services.model_store.snapshot_store import Catalog, SnapshotEntry, SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.stored_json import Damaged
from spanwatch_services.trainer.guard import Guard, Reference

REST_RATIO = 3  # Rest this many times as long as the last snapshot took: most time goes to learning.
CHECK_SECONDS = 1
FIRST_SNAPSHOT_SECONDS = 10
MEASURES = ("precision", "recall", "f1")


class Publisher(Collector):
    def __init__(self, settings: Settings, state: StateStore, snapshots: SnapshotStore) -> None:
        self._settings = settings
        self._state = state
        self._snapshots = snapshots
        self._cost = 0.0
        self.pins = PinKeeper(snapshots)
        self._backlog: Offsets = {}
        self.forget()

    def forget(self) -> None:
        self._summary: dict[str, Any] | None = None
        self._published: SnapshotEntry | None = None
        self._held: SnapshotEntry | None = None
        self._guard = Guard(self._settings.max_f1_drop)
        self._guarded_id: str | None = None  # The newest published snapshot, when the guard last looked.
        self._changed_at: float | None = None
        self._due = self._next_check = 0.0

    def begin(self, backlog: Offsets) -> None:
        """A model has been loaded, and has the topic to learn up to these offsets."""
        self.forget()
        self.note_change()
        self._backlog = backlog

    def note_change(self) -> None:
        """The committed counts are ahead of the last snapshot."""
        self._changed_at = self._changed_at or time.monotonic()

    def tick(self, model: Model, *, hurry: bool = False) -> None:
        """Publish if it is time. `model` must be exactly what is committed."""
        began = time.monotonic()
        if began >= self._next_check:
            self._next_check = began + CHECK_SECONDS
            self._check(model)
        if self._changed_at is None or (began < self._due and not hurry):
            return
        self._summary = model.summary()
        if not self._rebuilding():
            if not hurry and self._is_premature(began - self._changed_at):
                return
            self._publish(model)
            self._delete_retracted()
            self._changed_at = None
        self._cost = time.monotonic() - began
        self._due = time.monotonic() + max(self._settings.snapshot_interval, REST_RATIO * self._cost)

    def now(self) -> float:
        """Later than every snapshot, even if the last trainer's clock was ahead of ours."""
        newest = self._newest()
        return max(time.time(), newest.time + 0.001 if newest else 0)

    def _delete_retracted(self) -> None:
        if (head := self._state.head) and head.progress.retracted:
            with suppress(Damaged):
                self._snapshots.delete_before(head.progress.retracted)

    def _rebuilding(self) -> bool:
        head = self._state.head
        return head is not None and bool(head.progress.rebuild_until)

    def _is_premature(self, waited: float) -> bool:
        """Waiting classifiers label their backlog with the very first snapshot, so make it a good one."""
        head = self._state.head
        if self._published or head is None or waited > FIRST_SNAPSHOT_SECONDS:
            return False
        behind = any(head.progress.offsets.get(p, 0) < end for p, end in self._backlog.items())
        return behind and self._newest() is None

    def _catalog(self) -> Catalog:
        try:
            return self._snapshots.catalog()
        except Damaged:
            return Catalog()

    def _newest(self) -> SnapshotEntry | None:
        entries = self._catalog().entries
        return entries[-1] if entries else None

    def _check(self, model: Model) -> None:
        """Notice, even while no record arrives, that Redis has lost something."""
        self._state.verify()
        if lost := self._state.resources.missing(model.resources()):
            log.error("Redis has lost the model's knowledge, lists or rules; writing them back")
            self._state.resources.write(lost)
        self.pins.check(self._catalog())
        self._delete_retracted()
        if self._held and self._catalog().held != self._held:  # It was accepted, or Redis has lost it.
            self._held = None
            self.note_change()
        if (ours := self._published) and not (self._newest() == ours and self._snapshots.is_whole(ours)):
            self._published = None
            self.note_change()

    def _publish(self, model: Model) -> None:
        if model.is_blank and self._newest() is None:
            return  # Classifiers wait for a model that can mark something.
        snapshot = model.snapshot()
        if (latest := self._held or self._published) and latest.id == snapshot.id:
            return
        self._follow_catalog()
        verdict = self._guard.check(model)
        entry = self._snapshots.publish(
            snapshot,
            self._settings.keep_snapshots,
            self._state.verify,
            records_learned=model.records_learned,
            score=verdict.score,
            hold=verdict.is_held,
        )
        if verdict.is_held:
            (log.debug if self._held else log.warning)(
                "holding back snapshot %s: its F1 on earlier training records is %.3f, against %.3f before;"
                " retract the bad records, or run `spanwatch model accept` if the change is meant",
                snapshot.id,
                verdict.score,
                verdict.reference_score,
            )
            self._held = entry
        else:
            report = log.debug if self._published and not self._held else log.info
            report("published snapshot %s, of %d records", snapshot.id, snapshot.records)
            self._published, self._held, self._guarded_id = entry, None, entry.id

    def _follow_catalog(self) -> None:
        """Compare with the newest snapshot if another process published it: a trainer, or `model accept`."""
        newest, head = self._newest(), self._state.head
        if newest is None or head is None or newest.time < head.progress.replaced:
            self._guard.reference = None  # A rebuild is deliberate, and numbers its records anew.
        elif newest.id != self._guarded_id:
            self._guarded_id = newest.id
            try:
                snapshot = self._snapshots.load(newest)
                self._guard.reference = Reference(snapshot, newest.records_learned or newest.records)
            except BadModel:
                self._guard.reference = None  # Anything is better than a snapshot that can't be used.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """A standby has no series, so that sums and minimums over all trainers mean something."""
        summary, published, changed_at = self._summary, self._published, self._changed_at
        if summary is None:
            return
        head = self._state.head
        values = [
            ("model_records", "Records in the model", summary["records"]),
            ("model_counters", "Counters in the model", summary["counters"]),
            ("model_max_counters", "The cap on counters", summary["max_counters"]),
            ("model_evicted_counters", "Counters dropped to stay under the cap", summary["evicted"]),
            ("model_moved_edges", "Span edges moved to the edge of a token", summary["moved_edges"]),
            ("model_state_bytes", "Size of the counters in Redis", head.log.size if head and head.log else 0),
            ("model_rebuilding", "1 while snapshots are held back by a rebuild", self._rebuilding()),
            ("snapshot_held", "1 while the newest snapshot is held back as clearly worse", bool(self._held)),
            (
                "model_unpublished_seconds",
                "How long committed counts have waited for a snapshot",
                time.monotonic() - changed_at if changed_at else 0,
            ),
        ]
        if published:
            values += [
                ("published_timestamp_seconds", "When the last snapshot was published", published.time),
                ("published_bytes", "Size of the last snapshot", published.blob.size),
                ("publish_seconds", "Time taken to make and publish the last snapshot", self._cost),
            ]
        for name, description, value in values:
            yield GaugeMetricFamily(f"spanwatch_{name}", description, value)
        yield from _label_metrics(summary)


def _label_metrics(summary: dict[str, Any]) -> list[GaugeMetricFamily]:
    spans = GaugeMetricFamily("spanwatch_model_spans", "Spans in the model", labels=["label"])
    for label, count in summary["labels"].items():
        spans.add_metric([label], count)
    description = "Accuracy on recent training records, before they were learned"
    overall = GaugeMetricFamily("spanwatch_running_score", description, labels=["measure"])
    by_label = GaugeMetricFamily("spanwatch_running_label_score", description, labels=["label", "measure"])
    running = summary["running"]
    for measure in MEASURES if running["labels"] else ():
        overall.add_metric([measure], running[measure])
        for label, scores in running["labels"].items():
            by_label.add_metric([label, measure], scores[measure])
    return [spans, overall, by_label]
