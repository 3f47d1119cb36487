"""How raw log lines are parsed, by `spanwatch logs` or by a classifier."""

from dataclasses import dataclass
from pathlib import Path

from spanwatch.limits import DEFAULT_MAX_TEMPLATES
from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class LogTemplateSettings(Group):
    title = "Log templates"

    templates: Path | None = setting(
        None,
        "File of templates to start from. `logs` makes it if need be, and saves what it learns there.",
        example="app.templates",
    )
    frozen: bool = setting(False, "Learn no template. A line that fits none is marked `unmatched`.")
    log_examples: Path | None = setting(
        None,
        "File of marked lines, which name or correct the slots of their templates.",
        example="marked.txt",
    )
    max_templates: int = setting(
        DEFAULT_MAX_TEMPLATES, "Templates to keep. Beyond this, the least recently seen are forgotten."
    )
