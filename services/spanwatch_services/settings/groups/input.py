"""Where a record keeps its parts. All but the title are fields of `parsing.Fields`, less `_field`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanwatch_services.settings.declaration import Group, setting

if TYPE_CHECKING:
    from spanwatch.parsing import Fields


@dataclass(frozen=True, repr=False)
class InputSettings(Group):
    title = "Input"

    text_field: str = setting(
        "text", "Field or column that holds the text. Dots reach nested fields.", metavar="NAME"
    )
    title_field: str | None = setting(
        None,
        "Field or column with a document's title or subject, which is watched together with its text.",
        metavar="NAME",
        example="subject",
        records=("documents",),
    )
    id_field: str = setting(
        "id", "Field or column that holds the id.", metavar="NAME", records=("training", "documents")
    )
    time_field: str = setting(
        "time", "Field or column that holds a document's time.", metavar="NAME", records=("documents",)
    )
    stream_field: str = setting(
        "stream", "Field or column that holds a document's source.", metavar="NAME", records=("documents",)
    )
    author_field: str = setting(
        "author", "Field or column that holds a document's author.", metavar="NAME", records=("documents",)
    )
    level_field: str = setting(
        "level", "Field or column that holds a log line's level.", metavar="NAME", records=("documents",)
    )
    watch: list[str] | None = setting(
        None,
        "A further field or column whose values the detector watches.",
        metavar="NAME",
        example=["status"],
        records=("documents",),
    )
    time_format: str | None = setting(
        None,
        "strptime format of times, or epoch or excel for numbers. Unset: any spelling that is not ambiguous.",
        metavar="FORMAT",
        example="%d/%m/%Y %H:%M",
        records=("documents",),
    )
    timezone: str | None = setting(
        None,
        "Zone of the times that name none. Unset: UTC.",
        metavar="ZONE",
        example="Europe/Berlin",
        records=("documents",),
    )
    raw: bool = setting(
        False,
        "Take each whole test message or document as the text, not as JSON.",
        records=("unlabeled", "documents"),
    )

    def input_fields(self) -> "Fields":
        from spanwatch.parsing import Fields

        chosen = {name.removesuffix("_field"): value for name, value in self.values_of(InputSettings).items()}
        chosen["watch"] = tuple(self.watch or ())
        chosen.pop("title", None)
        return Fields(**chosen)


def input_keys(group: type[InputSettings], *records: str) -> list[str]:
    """The settings of `group` that apply to any of these kinds of record."""
    return [
        key for key, each in group.by_key().items() if not each.records or set(each.records) & set(records)
    ]
