"""The trainer service."""

from dataclasses import dataclass

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class TrainerSettings(Group):
    title = "Trainer"

    snapshot_interval: float = setting(
        1.0, "The least seconds between snapshots. A large model takes longer.", ge=0
    )
    keep_snapshots: int = setting(
        8, "Snapshots kept in Redis: the newest, and older ones at widening gaps.", ge=3, le=100
    )
