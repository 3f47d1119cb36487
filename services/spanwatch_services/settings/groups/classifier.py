"""The classifier service."""

from dataclasses import dataclass
from pathlib import Path

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class ClassifierSettings(Group):
    title = "Classifier"

    model: Path | None = setting(
        None, "Label with this model file, and use no Redis.", example="addresses.model"
    )
    logs: bool = setting(
        False,
        "Take each message as a raw log entry, and give it what `spanwatch logs` would. Needs no trainer.",
    )
    review_below: float = setting(
        0.0, "Copy a record to the review topic if its confidence is under this.", ge=0, le=1
    )
    mask: bool = setting(
        False, "Replace personal data, secrets and the model's labels in all that is written."
    )
    mask_without_model: bool = setting(
        False, "Replace personal data and secrets, and use no model and no Redis."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mask_without_model and (self.mask or self.model or self.review_below):
            raise SpanwatchError(
                "mask, model and review_below need a model, which mask_without_model forbids"
            )

    @property
    def masks(self) -> bool:
        return self.mask or self.mask_without_model
