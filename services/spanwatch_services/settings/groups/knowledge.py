"""What a model is given beside its examples. All of it is stored with the model."""

from dataclasses import dataclass
from typing import Any

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, setting

_NONE = "none"


@dataclass(frozen=True, repr=False)
class KnowledgeSettings(Group):
    title = "Knowledge, lists and rules"

    knowledge: str | None = setting(
        None,
        "Pretrained knowledge of words: en or multilingual, downloaded on first use; or a model's folder.",
        metavar="NAME",
        example="en",
    )
    list_: list[str] | None = setting(
        None,
        "A word list: an entry on each line, and any aliases after tabs, or after commas in a .csv file.",
        metavar="LABEL=FILE",
        example=["city=cities.txt"],
    )
    rule: list[str] | None = setting(
        None,
        "A regular expression whose matches are always marked.",
        metavar="LABEL=REGEX",
        example=["order=ORD-[0-9]+"],
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.model_resources()

    def model_resources(self) -> dict[str, Any]:
        """The arguments of `Model` that the user chose. Unlike unset, `none` chooses to have none."""
        chosen: dict[str, Any] = {}
        if self.knowledge is not None:
            chosen["knowledge"] = None if self.knowledge == _NONE else self.knowledge
        if self.list_ is not None:
            chosen["lists"] = _by_label("list", self.list_, "LABEL=FILE")
        if self.rule is not None:
            chosen["rules"] = _by_label("rule", self.rule, "LABEL=REGEX")
        return chosen


def _by_label(key: str, assignments: list[str], form: str) -> list[tuple[str, str]]:
    if assignments == [_NONE]:
        return []
    pairs = [(label, value) for label, _, value in (each.partition("=") for each in assignments)]
    if not all(label.strip() and value for label, value in pairs):
        raise SpanwatchError(f"setting {key}: give {form}")
    return pairs
