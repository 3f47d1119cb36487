"""The classifier service."""

from dataclasses import dataclass
from pathlib import Path

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class ClassifierSettings(Group):
    title = "Classifier"

    model: Path | None = setting(
        None, "Label with this model file, and use no Redis.", example="addresses.model"
    )
    review_below: float = setting(
        0.0, "Copy a record to the review topic if its confidence is under this.", ge=0, le=1
    )
