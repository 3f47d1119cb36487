"""The roles of the topics that each service uses."""

from spanwatch_services.settings.settings import Settings

READS = {"trainer": ["training"], "classifier": ["test"], "detector": ["documents", "frames"]}
_WRITES = {"trainer": [], "classifier": ["labeled"], "detector": ["events", "frames"]}


def written_roles(settings: Settings, services: list[str]) -> list[str]:
    """Besides the dead letters."""
    roles = [role for service in services for role in _WRITES[service]]
    return [*roles, "review"] if "classifier" in services and settings.review_below else roles
