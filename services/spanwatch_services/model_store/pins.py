"""Keeps the last `model pin` or `model unpin` in force, even if Redis loses it.

Workers commit that decision with their offsets, so Kafka has it too. The trainer writes it back to Redis.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from spanwatch_services.logs import log
from spanwatch_services.model_store.snapshot_store import Catalog, Pin, SnapshotEntry, SnapshotStore
from spanwatch_services.stored_json import Damaged


class _Metadata(msgspec.Struct, omit_defaults=True):
    pin: Pin = Pin()
    replaced: float = 0  # As in `Progress`.


def to_offset_metadata(pin: Pin, replaced: float = 0) -> str:
    return msgspec.json.encode(_Metadata(pin, replaced)).decode() if pin.decided or replaced else ""


def latest_pin(offset_metadata: Iterable[str]) -> Pin:
    """The latest decision in the offset metadata of classifiers, trainers or commands."""
    return max((each.pin for each in _decoded(offset_metadata)), key=lambda pin: pin.decided)


def latest_replacement(offset_metadata: Iterable[str]) -> float:
    """The time of the latest `model import` or `model rebuild`."""
    return max(each.replaced for each in _decoded(offset_metadata))


def _decoded(offset_metadata: Iterable[str]) -> list[_Metadata]:
    found = [_Metadata()]
    for metadata in offset_metadata:
        with suppress(msgspec.DecodeError):
            found.append(msgspec.json.decode(metadata, type=_Metadata))
    return found


def lost_snapshot(pinned: str) -> str:
    return f"Redis has lost the pinned snapshot {pinned}; pin another, or repair the model and `model unpin`"


class PinKeeper:
    """The trainer's copy of the pin, and of the pinned snapshot."""

    def __init__(self, store: SnapshotStore) -> None:
        self.pin = Pin()
        self._store = store
        self._copy: tuple[SnapshotEntry, bytes] | None = None
        self._resources: dict[str, bytes] = {}  # Those of the copy.

    def remember(self, pin: Pin) -> None:
        if pin.decided > self.pin.decided:
            self.pin = pin
            if self._copy and self._copy[0].id != pin.id:
                self._copy = None

    def check(self, catalog: Catalog) -> None:
        """Take note of a new decision, or write back one that is lost."""
        self.remember(catalog.pin)
        entry = next((entry for entry in catalog.entries if entry.id == self.pin.id), None)
        if entry and self._copy is None:
            with suppress(Damaged):
                self._resources = {digest: self._store.resources[digest] for digest in entry.resources}
                self._copy = entry, self._store.read(entry)
        if self._copy:
            self._store.resources.write(self._store.resources.missing(self._resources))
        copy = None if entry else self._copy
        if catalog.decided < self.pin.decided or copy:
            log.error("Redis has lost the last `model pin` or `model unpin`; writing it back")
            self._store.restore_pin(self.pin, copy)
        elif self.pin.id and entry is None:
            log.error("%s", lost_snapshot(self.pin.id))
