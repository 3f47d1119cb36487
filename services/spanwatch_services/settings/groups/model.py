"""What is part of a model. Each setting is an argument of `spanwatch.Model`."""

from dataclasses import dataclass
from typing import Any, Literal

from spanwatch.limits import DEFAULT_MAX_COUNTERS
from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class ModelSettings(Group):
    title = "Model"

    tokens: Literal["words", "chars"] | None = setting(
        None,
        "What a text is cut into. Unset: words, but `train` takes chars if spans cut words, as in proteins.",
        example="words",
    )
    paper: bool | None = setting(None, "Use the published estimator, as it stands.", example=False)
    window: int | None = setting(
        None,
        "Count only the latest records, at most this many. Unset or 0: forget none.",
        metavar="RECORDS",
        example=100_000,
        ge=0,
    )
    max_counters: int | None = setting(
        None,
        f"The model's size limit; the rarest counters go first. Unset: {DEFAULT_MAX_COUNTERS:,}.",
        example=DEFAULT_MAX_COUNTERS,
        ge=1,
    )

    def model_options(self) -> dict[str, Any]:
        """The arguments of `Model` that the user chose. A stored model supplies the others."""
        chosen = self.values_of(ModelSettings)
        if self.window == 0:
            chosen["window"] = None
        return chosen
