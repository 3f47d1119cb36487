"""Snapshots in Redis.

NAME:snapshots       a small JSON catalog, which classifiers poll: the kept snapshots, and the pinned one
NAME:snapshot:<id>   a snapshot, in chunks
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Snapshot
from spanwatch_services.model_store.redis_blobs import FORMAT, Blob, Storage, retry_races
from spanwatch_services.model_store.resource_store import ResourceStore, resource_key
from spanwatch_services.model_store.state_store import HEAD
from spanwatch_services.stored_json import Damaged

CATALOG = "snapshots"
LONGEST_KEPT_SECONDS = 7 * 86400
_NOTICE_SECONDS = 300  # About how long a bad batch takes to be noticed.


class SnapshotEntry(msgspec.Struct, frozen=True):
    id: str
    time: float  # Of publication, in seconds since the epoch. It rises through the catalog.
    records: int
    blob: Blob
    since: float | None = None  # Its first publication, if a restarted trainer has repeated that.
    superseded: float | None = None  # When the next one was published.
    resources: tuple[str, ...] = ()  # Digests. A resource is deleted with the last entry that names it.
    records_learned: int | None = None  # As `Model.records_learned`.
    score: float | None = None  # Its F1 on earlier training records; see trainer/guard.py.


class Pin(NamedTuple):
    """The last `model pin` or `model unpin`."""

    id: str | None = None
    decided: float = 0


class Catalog(msgspec.Struct, frozen=True):
    format: int = FORMAT
    entries: list[SnapshotEntry] = []  # Oldest first.
    pinned: str | None = None
    decided: float = 0  # When someone last pinned or unpinned. It goes back only if Redis loses that.
    held: SnapshotEntry | None = None  # A newer snapshot that is clearly worse. Classifiers don't use it.

    @property
    def kept(self) -> list[SnapshotEntry]:
        return [*self.entries, self.held] if self.held else self.entries

    @property
    def pin(self) -> Pin:
        return Pin(self.pinned, self.decided)

    def wanted(self) -> SnapshotEntry | None:
        """The snapshot that classifiers should use. None if there is none, or the pinned one is lost."""
        return next((entry for entry in reversed(self.entries) if self.pinned in (None, entry.id)), None)


def extended(
    entries: list[SnapshotEntry], new: SnapshotEntry, keep: int, pinned: str | None
) -> list[SnapshotEntry]:
    """Keep the new entry, the one before it, the pinned one, and others at gaps that widen with age.

    At a snapshot a second, the last few alone would be gone before anyone noticed a bad batch. Age counts
    from when an entry was superseded. The one that served longest for its age is spared: after a quiet spell,
    it is the last without the next batch.
    """
    if entries and entries[-1].id == new.id:
        new = replace(new, since=entries[-1].since or entries[-1].time)
    entries = [*entries[:-1], *(replace(entry, superseded=new.time) for entry in entries[-1:])]
    entries = [entry for entry in entries if entry.id != new.id]

    def end(index: int) -> float:
        return entries[index].superseded or entries[index].time

    def service(index: int) -> float:
        served = end(index) - (entries[index].since or entries[index].time)
        return served / (new.time - end(index) + _NOTICE_SECONDS)

    def loss(index: int) -> float:
        """The gap that dropping an entry would leave, relative to its age."""
        if index == 0:
            return 0 if new.time - end(1) > LONGEST_KEPT_SECONDS else float("inf")
        return (end(index + 1) - end(index - 1)) / (new.time - end(index))

    while len(entries) >= keep:
        free = [index for index in range(len(entries) - 1) if entries[index].id != pinned]
        if len(free) > 2:
            free.remove(max(free, key=service))
        del entries[min(free, key=loss)]
    return [*entries, new]


def _resources_in(catalog: Catalog) -> set[str]:
    return {digest for entry in catalog.kept for digest in entry.resources}


def _match(entries: list[SnapshotEntry], prefix: str) -> SnapshotEntry:
    matches = [entry for entry in entries if entry.id.startswith(prefix)]
    if len(matches) != 1:
        raise SpanwatchError(f"{len(matches)} kept snapshots match; `spanwatch model list` shows them")
    return matches[0]


def _with_newest(catalog: Catalog, entry: SnapshotEntry, keep: int) -> Catalog:
    """Any held snapshot is older, so it goes."""
    now = max([time.time(), *(other.time + 0.001 for other in catalog.entries)])
    entries = extended(catalog.entries, replace(entry, time=now), keep, catalog.pinned)
    return replace(catalog, entries=entries, held=None)


def _with_pin(catalog: Catalog, pinned: str | None) -> Catalog:
    return replace(catalog, pinned=pinned, decided=max(time.time(), catalog.decided + 0.001))


class SnapshotStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.resources = ResourceStore(storage)

    def catalog(self) -> Catalog:
        raw = self._storage.get(CATALOG)
        return Catalog() if raw is None else self._storage.decode(CATALOG, raw, Catalog)

    def load(self, entry: SnapshotEntry) -> Snapshot:
        return Snapshot.from_bytes(self.read(entry), self.resources)

    def read(self, entry: SnapshotEntry) -> bytes:
        return self._storage.read(entry.blob)

    def is_whole(self, entry: SnapshotEntry) -> bool:
        with self._storage.attempt():
            return self._storage.client.hlen(self._storage.key(entry.blob.key)) == entry.blob.chunks

    def find(self, prefix: str) -> SnapshotEntry:
        """The kept or held snapshot whose id starts so."""
        return _match(self.catalog().kept, prefix)

    def publish(
        self,
        snapshot: Snapshot,
        keep: int,
        verify_owner: Callable[[], None],
        *,
        records_learned: int | None = None,
        score: float | None = None,
        hold: bool = False,
    ) -> SnapshotEntry:
        """Add a snapshot, or `hold` it back, unless `verify_owner` raises because the head is not ours."""
        resources = snapshot.extractor.resources()
        self.resources.write(self.resources.missing(resources))
        with self._storage.staged("snapshot", snapshot.to_bytes()) as blob:
            entry = SnapshotEntry(
                snapshot.id,
                time.time(),
                snapshot.records,
                blob,
                resources=tuple(resources),
                records_learned=records_learned,
                score=score,
            )

            def add(catalog: Catalog) -> Catalog:
                verify_owner()
                return replace(catalog, held=entry) if hold else _with_newest(catalog, entry, keep)

            return self._update(add, HEAD, adopt=blob).kept[-1]

    def delete_before(self, published: float) -> None:
        """All earlier snapshots but the newest and the pinned one, which classifiers may need."""

        def thinned(catalog: Catalog) -> Catalog:
            needed = catalog.entries[-1:] + [e for e in catalog.entries if e.id == catalog.pinned]
            return replace(
                catalog, entries=[e for e in catalog.entries if e.time >= published or e in needed]
            )

        if thinned(catalog := self.catalog()) != catalog:
            self._update(thinned)

    def accept(self, keep: int) -> SnapshotEntry:
        """Publish the snapshot that is held back."""

        def release(catalog: Catalog) -> Catalog:
            if catalog.held is None:
                raise SpanwatchError("no snapshot is held back; `spanwatch model list` shows the one in use")
            return _with_newest(catalog, catalog.held, keep)

        accepted = self._update(release).entries[-1]
        self._storage.wait_for_replicas()
        return accepted

    def pin(self, prefix: str | None) -> SnapshotEntry:
        """Pin the snapshot whose id starts so; with None, the one in use."""

        def choose(catalog: Catalog) -> Catalog:
            candidates = catalog.entries if prefix else [e for e in catalog.entries if e == catalog.wanted()]
            return _with_pin(catalog, _match(candidates, prefix or "").id)

        pinned = self._update(choose).wanted()
        assert pinned is not None
        self._storage.wait_for_replicas()
        return pinned

    def unpin(self) -> None:
        self._update(lambda catalog: _with_pin(catalog, None))
        self._storage.wait_for_replicas()

    def restore_pin(self, pin: Pin, copy: tuple[SnapshotEntry, bytes] | None) -> None:
        """Write back a decision, and the pinned snapshot if it is given, unless someone has decided since."""
        with ExitStack() as stack:
            entry = None
            if copy is not None:
                entry = replace(copy[0], blob=stack.enter_context(self._storage.staged("snapshot", copy[1])))

            def restore(catalog: Catalog) -> Catalog:
                if catalog.decided <= pin.decided:
                    catalog = replace(catalog, pinned=pin.id, decided=pin.decided)
                if entry is None:
                    return catalog
                others = [other for other in catalog.entries if other.id != entry.id]
                return replace(catalog, entries=sorted([entry, *others], key=lambda each: each.time))

            self._update(restore, adopt=entry.blob if entry else None)

    def _update(
        self, edit: Callable[[Catalog], Catalog], *watched: str, adopt: Blob | None = None
    ) -> Catalog:
        def update() -> Catalog:
            with self._storage.change(CATALOG, *watched, adopt=adopt) as transaction:
                old = Catalog()
                with suppress(Damaged):  # Snapshots are derived from the counters, so start again.
                    old = self.catalog()
                new = edit(old)
                transaction.set(self._storage.key(CATALOG), msgspec.json.encode(new))
                for blob in {e.blob for e in old.kept} - {e.blob for e in new.kept}:
                    transaction.unlink(self._storage.key(blob.key))
                for digest in _resources_in(old) - _resources_in(new):
                    transaction.unlink(self._storage.key(resource_key(digest)))
            return new

        return retry_races(update)
