"""How alerts are found, in files or topics. Each setting is an argument of `spanwatch.events.Options`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from spanwatch_services.settings.declaration import setting
from spanwatch_services.settings.groups.privacy import PrivacySettings

if TYPE_CHECKING:
    from spanwatch.events import Options


@dataclass(frozen=True, repr=False)
class DetectionSettings(PrivacySettings):
    title = "Detection"

    frame: str = setting("5m", "Length of a frame, such as 30s, 5m, 3h or 1d.", metavar="DURATION")
    half_life: str | None = setting(
        None,
        "Half-life of the baselines. Unset: 30 frames, and at least a day.",
        metavar="DURATION",
        example="1d",
    )
    history: str | None = setting(
        None,
        "Forget all that is older. Unset: 12 half-lives, and at least 30 days.",
        metavar="DURATION",
        example="30d",
    )
    false_alerts: float | None = setting(
        None,
        "Chance of an alert in a quiet frame. Unset: one in ten days, at most 0.01.",
        metavar="CHANCE",
        example=0.001,
        gt=0,
        lt=1,
    )
    mute: list[str] | None = setting(
        None,
        "A phrase to raise no alert for.",
        metavar="PHRASE",
        example=["good morning", "sent from my phone"],
    )
    memory: str = setting("4GB", "The most that the suffix trees may hold.", metavar="SIZE")
    directory: Path | None = setting(
        None,
        "Keep the suffix trees in files here, and not in memory.",
        metavar="FOLDER",
        example="/var/lib/spanwatch/trees",
    )
    max_streams: int | None = setting(None, "The most sources. Unset: 1,000.", example=1000, ge=1)
    max_frame_documents: int | None = setting(
        None, "The most documents in a frame. Unset: 1,000,000.", example=1_000_000, ge=1
    )

    def detector_options(self) -> "Options":
        from spanwatch.events import Options

        chosen = self.values_of(DetectionSettings)
        chosen["mute"] = [line for each in self.mute or [] for line in each.splitlines() if line.strip()]
        return Options(**chosen, redact=self.redact)
