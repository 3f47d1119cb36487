"""The topics: what each is for, and what it is called."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.connection import KAFKA_NAME, ConnectionSettings
from spanwatch_services.settings.declaration import setting

LABELING, DETECTION = "labeling", "detection"


class TopicRole(NamedTuple):
    holds: str
    pipelines: tuple[str, ...]  # Two roles of one pipeline can't share a topic.


TOPIC_ROLES = {
    "training": TopicRole("labeled records to learn", (LABELING,)),
    "test": TopicRole("records to label", (LABELING,)),
    "labeled": TopicRole("the classifiers' output", (LABELING,)),
    "review": TopicRole("labeled records that a person should check", (LABELING,)),
    "dead-letters": TopicRole("records that can't be used", (LABELING, DETECTION)),
    "documents": TopicRole("documents to watch", (DETECTION,)),
    "events": TopicRole("the detector's alerts", (DETECTION,)),
    "frames": TopicRole("the detector's state", (DETECTION,)),
    "offsets": TopicRole("a copy of the groups' offsets that never expires", (LABELING, DETECTION)),
}


def _topic(role: str) -> Any:
    description = f"Topic of {TOPIC_ROLES[role].holds}. Unset: NAME.{role}."
    return setting(None, description, metavar="TOPIC", example=f"spanwatch.{role}", pattern=KAFKA_NAME)


@dataclass(frozen=True, repr=False)
class TopicSettings(ConnectionSettings):
    title = "Topics"

    training_topic: str | None = _topic("training")
    test_topic: str | None = _topic("test")
    labeled_topic: str | None = _topic("labeled")
    review_topic: str | None = _topic("review")
    dead_letters_topic: str | None = _topic("dead-letters")
    documents_topic: str | None = _topic("documents")
    events_topic: str | None = _topic("events")
    frames_topic: str | None = _topic("frames")
    offsets_topic: str | None = _topic("offsets")

    def __post_init__(self) -> None:
        super().__post_init__()
        for pipeline in (LABELING, DETECTION):
            roles = [role for role, use in TOPIC_ROLES.items() if pipeline in use.pipelines]
            if len(set(map(self.topic, roles))) < len(roles):
                raise SpanwatchError(f"the {', '.join(roles[:-1])} and {roles[-1]} topics must all differ")

    def topic(self, role_or_name: str) -> str:
        """The name of the topic that has this role. Anything else is taken to be a name already."""
        if role_or_name not in TOPIC_ROLES:
            return role_or_name
        return getattr(self, f"{role_or_name.replace('-', '_')}_topic") or f"{self.name}.{role_or_name}"

    def role(self, role_or_name: str) -> str | None:
        """The role of a topic, if it is one of ours."""
        if role_or_name in TOPIC_ROLES:  # One topic can have two, such as test and documents.
            return role_or_name
        return next((role for role in TOPIC_ROLES if self.topic(role) == role_or_name), None)
