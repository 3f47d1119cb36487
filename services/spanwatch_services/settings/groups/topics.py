"""The topics: what each is for, and what it is called."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import setting
from spanwatch_services.settings.groups.connection import KAFKA_NAME, ConnectionSettings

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
    "mutes": TopicRole("the phrases that `spanwatch mute` has muted", (DETECTION,)),
    "offsets": TopicRole("a copy of the groups' offsets that never expires", (LABELING, DETECTION)),
}


SUBSCRIBED = ("test", "documents")  # The roles that can have several topics.


def _topics(role: str) -> Any:
    description = (
        f"Topics of {TOPIC_ROLES[role].holds}: names with commas between, or a regular expression that"
        f" starts with ^. Unset: NAME.{role}."
    )
    return setting(None, description, metavar="TOPICS", example=f"spanwatch.{role}", min_length=1)


def _topic(role: str) -> Any:
    description = f"Topic of {TOPIC_ROLES[role].holds}. Unset: NAME.{role}."
    return setting(None, description, metavar="TOPIC", example=f"spanwatch.{role}", pattern=KAFKA_NAME)


@dataclass(frozen=True, repr=False)
class TopicSettings(ConnectionSettings):
    title = "Topics"

    training_topic: str | None = _topic("training")
    test_topic: str | None = _topics("test")
    labeled_topic: str | None = _topic("labeled")
    review_topic: str | None = _topic("review")
    dead_letters_topic: str | None = _topic("dead-letters")
    documents_topic: str | None = _topics("documents")
    events_topic: str | None = _topic("events")
    frames_topic: str | None = _topic("frames")
    mutes_topic: str | None = _topic("mutes")
    offsets_topic: str | None = _topic("offsets")
    topic_as_stream: bool = setting(False, "Give a record that has no stream its topic's name as one.")
    output_format: Literal["json", "avro"] = setting(
        "json", "Format of labeled records, records for review, and alerts. avro needs schema_registry."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_format == "avro" and not self.schema_registry:
            raise SpanwatchError("output_format avro keeps its schemas in a registry; set schema_registry")
        for role in SUBSCRIBED:
            self._check_subscription(role)
        for pipeline in (LABELING, DETECTION):
            roles = [role for role, use in TOPIC_ROLES.items() if pipeline in use.pipelines]
            names = [name for role in roles for name in self.listed(role)]
            if len(set(names)) < len(names):
                raise SpanwatchError(f"the {', '.join(roles[:-1])} and {roles[-1]} topics must all differ")

    def _check_subscription(self, role: str) -> None:
        if listed := self.listed(role):
            if not all(re.fullmatch(KAFKA_NAME, name) for name in listed):
                raise SpanwatchError(
                    f"setting {role}_topic: give names of topics with commas between, or a regular"
                    " expression that starts with ^, such as '^logs-.*'"
                )
            return
        try:
            re.compile(self.topic(role))
        except re.error as error:
            raise SpanwatchError(f"setting {role}_topic: not a regular expression ({error})") from None

    def listed(self, role_or_name: str) -> list[str]:
        """The topics that a role's setting names. A pattern names none."""
        text = self.topic(role_or_name)
        return [] if text.startswith("^") else list(dict.fromkeys(map(str.strip, text.split(","))))

    def unmatched_topics(self) -> set[str]:
        """Those that no pattern matches, lest a worker read our own output. Default names count too."""
        roles = [role for role in TOPIC_ROLES if role not in SUBSCRIBED]
        return {name for role in roles for name in (self.topic(role), f"{self.name}.{role}")}

    def topic(self, role_or_name: str) -> str:
        """The name of this role's topic, or its list or pattern. Anything else is taken to be a name."""
        if role_or_name not in TOPIC_ROLES:
            return role_or_name
        return getattr(self, f"{role_or_name.replace('-', '_')}_topic") or f"{self.name}.{role_or_name}"

    def role(self, role_or_name: str) -> str | None:
        """The role of a topic, if it is one of ours."""
        if role_or_name in TOPIC_ROLES:  # One topic can have two, such as test and documents.
            return role_or_name
        return next((role for role in TOPIC_ROLES if role_or_name in self.listed(role)), None)
