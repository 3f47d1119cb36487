"""How to read a file. These are flags alone: no variable or TOML key sets them."""

from dataclasses import dataclass
from typing import Any

from spanwatch_services.settings.declaration import setting
from spanwatch_services.settings.groups.input import InputSettings


@dataclass(frozen=True, repr=False)
class FileSettings(InputSettings):
    title = "Input"

    format: str | None = setting(
        None,
        "jsonl, json, csv, tsv, excel, parquet, lines or fasta; of labeled files also conll, iob-lines, brat,"
        " xml, markers, doccano, prodigy, presidio or label-studio. Unset: the extension and content decide.",
        metavar="NAME",
    )
    pattern: str | None = setting(
        None,
        "A regular expression whose named groups label a training line, or give a document's time and text.",
        metavar="REGEX",
        records=("training", "documents"),
    )
    encoding: str | None = setting(
        None, "The files' encoding if not UTF-8, such as cp1252 or utf-16.", metavar="NAME"
    )
    tag_names: str | None = setting(
        None,
        "The names of tags that are numbers, from 0 on, such as O,B-PER,I-PER.",
        metavar="NAMES",
        records=("training",),
    )
    skip_bad: bool = setting(False, "Report each bad record and go on, instead of stopping.")

    def read_options(self) -> dict[str, Any]:
        """Keyword arguments for `spanwatch.formats.read_*`. Each setting but `skip_bad` is one, by name."""
        options = {each.key: getattr(self, each.attribute) for each in FileSettings.declared()}
        del options["skip_bad"]
        return options | {"fields": self.input_fields(), "title_field": self.title_field}
