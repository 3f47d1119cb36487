"""The trainer service."""

from dataclasses import dataclass

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class TrainerSettings(Group):
    title = "Trainer"

    snapshot_interval: float = setting(
        1.0, "The least seconds between snapshots. A large model takes longer.", ge=0
    )
    max_f1_drop: float = setting(
        0.05, "Hold back a snapshot whose F1 on earlier training records falls by more. 1: never.", gt=0, le=1
    )
    keep_snapshots: int = setting(
        8, "Snapshots kept in Redis: the newest, and older ones at widening gaps.", ge=3, le=100
    )
