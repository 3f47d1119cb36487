"""What may be written about a record."""

from dataclasses import dataclass

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class PrivacySettings(Group):
    title = "Privacy"

    redact: bool = setting(False, "Keep record text out of labeled records, dead letters and alerts.")
