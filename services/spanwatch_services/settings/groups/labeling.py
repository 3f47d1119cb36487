"""What a labeled record holds, whether a command or a service labels it."""

from dataclasses import dataclass

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class LabelingSettings(Group):
    title = "Labeling"

    confidence: bool = setting(False, "Give each span its probability.")
    fields: bool = setting(
        False, "Add `fields` (label to values) and `template` (the text with spans masked)."
    )
