"""What the trainer commits with its offsets, so that it outlives Redis: how to relearn the model."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from spanwatch.labeling import Model
from spanwatch_services.model_store.snapshot_store import Pin
from spanwatch_services.model_store.state_store import Progress, resource_digests
from spanwatch_services.offsets import Offsets

FOREIGN, TOO_LONG = "not-replayable", "start-unknown"
_LONGEST_BYTES = 3_900  # A broker refuses offsets that have over 4,096 bytes of metadata, and we add some.


class Recipe(msgspec.Struct, frozen=True):
    options: dict[str, Any] = {}
    skipped: Offsets = {}  # As in `Progress`.
    obstacle: str = ""  # FOREIGN or TOO_LONG, if the model can't be relearned.
    replaced: float = 0  # As in `Progress`.
    pin: Pin = Pin()
    topic_id: str = ""
    resources: dict[str, str] = {}  # As in `Head`.
    reported: Offsets = {}  # As in `Progress`, where that lies past the offsets.


def encode(model: Model, progress: Progress, pin: Pin) -> str:
    obstacle = FOREIGN if progress.is_foreign else ""
    recipe = Recipe(
        asdict(model.options),
        progress.skipped,
        obstacle,
        progress.replaced,
        pin,
        progress.topic_id,
        resource_digests(model),
        {p: until for p, until in progress.reported.items() if until > progress.offsets.get(p, 0)},
    )
    if len(msgspec.json.encode(recipe)) > _LONGEST_BYTES:
        recipe = replace(recipe, reported={})  # Redis has it too.
    if len(msgspec.json.encode(recipe)) > _LONGEST_BYTES:
        recipe = replace(recipe, options={}, skipped={}, obstacle=obstacle or TOO_LONG)
    return msgspec.json.encode(recipe).decode()


def decode(offset_metadata: Sequence[str]) -> Recipe:
    """Also reads what the first release stored: an obstacle alone, or the options and `skipped` as one."""
    metadata = next(iter(offset_metadata), "{}")
    if metadata in (FOREIGN, TOO_LONG):
        return Recipe(obstacle=metadata)
    fields = msgspec.json.decode(metadata)
    if "options" not in fields:
        fields = {"skipped": fields.pop("skipped", {}), "options": fields}
    return msgspec.convert(fields, Recipe, str_keys=True)
