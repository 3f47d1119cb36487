"""The detector service: what it needs besides `DetectionSettings`, since it reads a live topic."""

from dataclasses import dataclass

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class DetectorSettings(Group):
    title = "Detector"

    grace: str = setting(
        "30s", "How long a frame waits for documents that come out of order.", metavar="DURATION"
    )
    max_clock_skew: str = setting(
        "1h", "A document further in the future is a dead letter.", metavar="DURATION"
    )
