"""Every setting, declared once. The flags, the variables and the TOML keys all derive from `Settings`.

`spanwatch --help` imports this module, so pydantic is imported only when settings are loaded.
"""

# ruff: noqa: RUF009 (`setting` returns a dataclass field)

import difflib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from spanwatch.errors import SpanwatchError

if TYPE_CHECKING:
    from spanwatch.events import Options
    from spanwatch.parsing import Fields

CONNECTION = "Connection"
TOPICS = "Topics"
WORKER = "Worker"
INPUT = "Input fields"
TRAINER = "Trainer"
CLASSIFIER = "Classifier"
DETECTOR = "Detector"

TOPIC_ROLES = ("training", "test", "labeled", "review", "dead-letters", "documents", "events", "frames")

_KAFKA_NAME = r"^[A-Za-z0-9._-]{1,200}$"
_SECRET_PROPERTY = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")
_URL_PASSWORD = re.compile(r"://[^:/]*:(.+)@|password=([^&]+)")
# The delivery guarantees rest on these.
_RESERVED_PROPERTIES = {
    "auto.offset.reset",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
    "transactional.id",
}


def setting(default: Any, group: str, description: str, **constraints: Any) -> Any:
    """Declare a setting. `constraints` are those of `pydantic.Field`."""
    metadata = {"title": group, "description": description, **constraints}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def _topic(role: str, holds: str) -> Any:
    return setting(None, TOPICS, f"Topic of {holds}. Unset: NAME.{role}.", pattern=_KAFKA_NAME)


@dataclass(frozen=True, repr=False)
class Settings:
    name: str = setting(
        "spanwatch",
        CONNECTION,
        "Prefix of topics, groups and Redis keys, so that models can share a cluster.",
        pattern=_KAFKA_NAME,
    )
    kafka: str = setting(
        "localhost:9092", CONNECTION, "Kafka brokers, as HOST:PORT with commas between.", min_length=1
    )
    redis: str = setting(
        "redis://localhost:6379/0",
        CONNECTION,
        "Redis, as redis://USER:PASSWORD@HOST:PORT/DB, or rediss://... for TLS.",
    )
    librdkafka: dict[str, str | int | float | bool] = setting(
        {}, CONNECTION, "librdkafka properties for every Kafka client, such as those of SASL and TLS."
    )
    oauth_callback: str | None = setting(
        None,
        CONNECTION,
        "MODULE:FUNCTION that returns (token, expiry in epoch seconds) for SASL OAUTHBEARER.",
        pattern=r"^[\w.]+:[\w.]+$",
    )
    connect_timeout: float = setting(10.0, CONNECTION, "Seconds to wait for a server's answer.", gt=0, le=60)
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", CONNECTION, "The least severe messages to log."
    )
    log_format: Literal["text", "json"] = setting("text", CONNECTION, "Form of log lines.")

    training_topic: str | None = _topic("training", "labeled records to learn")
    test_topic: str | None = _topic("test", "records to label")
    labeled_topic: str | None = _topic("labeled", "the classifiers' output")
    review_topic: str | None = _topic("review", "labeled records that a person should check")
    dead_letters_topic: str | None = _topic("dead-letters", "records that can't be used")
    documents_topic: str | None = _topic("documents", "documents to watch")
    events_topic: str | None = _topic("events", "the detector's alerts")
    frames_topic: str | None = _topic("frames", "the detector's state")

    from_: str = setting(
        "earliest", WORKER, "Where a new group starts: earliest, latest or an ISO 8601 time (UTC by default)."
    )
    delivery: Literal["exactly-once", "at-least-once"] = setting(
        "exactly-once",
        WORKER,
        "at-least-once suits a broker without transactions; a crash may repeat output.",
    )
    batch_size: int = setting(50_000, WORKER, "The most records in one commit.", ge=1, le=1_000_000)
    redact: bool = setting(False, WORKER, "Keep record text out of labeled records, dead letters and alerts.")
    metrics_host: str = setting("127.0.0.1", WORKER, "Address that serves /metrics, /livez and /readyz.")
    metrics_port: int = setting(0, WORKER, "Its port. 0 takes a free one and logs it.", ge=0, le=65535)

    text_field: str = setting("text", INPUT, "Field that holds the text. Dots reach nested fields.")
    id_field: str = setting("id", INPUT, "Field that holds the id.")
    time_field: str = setting("time", INPUT, "Field that holds a document's time.")
    stream_field: str = setting("stream", INPUT, "Field that holds a document's source.")
    time_format: str | None = setting(
        None, INPUT, "strptime format of times. Unset: ISO 8601, or epoch seconds or milliseconds."
    )
    raw: bool = setting(False, INPUT, "Take each whole test message or document as the text, not as JSON.")

    tokens: Literal["words", "chars"] | None = setting(
        None, TRAINER, "What a text is cut into. Unset: as the stored model has it, or words."
    )
    paper: bool | None = setting(
        None, TRAINER, "Use the published estimator. Unset: as the stored model has it, or false."
    )
    window: int | None = setting(
        None, TRAINER, "Forget all but about this many records; 0 forgets none. Unset: as stored, or 0.", ge=0
    )
    max_counters: int | None = setting(
        None, TRAINER, "Cap on the model's counters. Unset: as stored, or the library's default.", ge=1
    )
    snapshot_interval: float = setting(
        1.0, TRAINER, "The least seconds between snapshots. A large model takes longer.", ge=0
    )
    keep_snapshots: int = setting(
        8, TRAINER, "Snapshots kept in Redis: the newest, and older ones at widening gaps.", ge=3, le=100
    )

    model: Path | None = setting(None, CLASSIFIER, "Label with this model file, and use no Redis.")
    confidence: bool = setting(False, CLASSIFIER, "Give each span its probability.")
    review_below: float = setting(
        0.0, CLASSIFIER, "Copy a record to the review topic if its confidence is under this.", ge=0, le=1
    )
    fields: bool = setting(
        False, CLASSIFIER, "Add `fields` (label to values) and `template` (the text with spans masked)."
    )

    frame: str = setting("5m", DETECTOR, "Length of a frame, such as 30s, 5m, 3h or 1d.")
    grace: str = setting("30s", DETECTOR, "How long a frame waits for documents that come out of order.")
    max_clock_skew: str = setting("1h", DETECTOR, "A document further in the future is a dead letter.")
    half_life: str | None = setting(
        None, DETECTOR, "Half-life of the baselines. Unset: 30 frames, and at least a day."
    )
    history: str | None = setting(
        None, DETECTOR, "How far back a tree may reach. Unset: 12 half-lives, and at least 30 days."
    )
    false_alerts: float | None = setting(
        None,
        DETECTOR,
        "Chance of an alert in a quiet frame. Unset: one in ten days, at most 0.01.",
        gt=0,
        lt=1,
    )
    mute: str | list[str] | None = setting(
        None, DETECTOR, "Phrases to raise no alert for: one a line, or a list in the TOML file."
    )
    memory: str | None = setting(None, DETECTOR, "Budget of the suffix trees, such as 512MB. Unset: 4GB.")
    directory: Path | None = setting(None, DETECTOR, "Keep the trees in files here, and not in memory.")
    max_streams: int | None = setting(None, DETECTOR, "The most sources. Unset: 1,000.", ge=1)
    max_frame_documents: int | None = setting(
        None, DETECTOR, "The most documents in a frame. Unset: 1,000,000.", ge=1
    )

    def __post_init__(self) -> None:
        self.start_time()
        if reserved := _RESERVED_PROPERTIES & self.librdkafka.keys():
            raise SpanwatchError(f"spanwatch sets the librdkafka property {min(reserved)} itself; remove it")
        if self.redact and (self.fields or self.review_below):
            raise SpanwatchError("fields and review_below write record text, which redact forbids; drop one")
        if len({self.topic(role) for role in TOPIC_ROLES[:5]}) < 5:
            raise SpanwatchError("the training, test, labeled, review and dead-letter topics must all differ")
        if len({self.topic(role) for role in TOPIC_ROLES[4:]}) < 4:
            raise SpanwatchError("the documents, events, frames and dead-letter topics must all differ")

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

    def start_time(self) -> float | None:
        """`from` in seconds since the epoch, if it is a time."""
        if self.from_ in ("earliest", "latest"):
            return None
        try:
            moment = datetime.fromisoformat(self.from_)
        except ValueError:
            example = time.strftime("%Y-%m-%dT00:00:00Z")
            raise SpanwatchError(f"from must be earliest, latest or a time such as {example}") from None
        return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())

    def input_fields(self) -> "Fields":
        from spanwatch.parsing import Fields

        return Fields(
            text=self.text_field,
            id=self.id_field,
            time=self.time_field,
            stream=self.stream_field,
            raw=self.raw,
            time_format=self.time_format,
        )

    def detector_options(self) -> "Options":
        from spanwatch.events import Options

        names = (
            "half_life",
            "history",
            "false_alerts",
            "memory",
            "directory",
            "max_streams",
            "max_frame_documents",
        )
        chosen = {name: value for name in names if (value := getattr(self, name)) is not None}
        mute = self.mute.splitlines() if isinstance(self.mute, str) else self.mute or []
        return Options(self.frame, mute=list(filter(str.strip, mute)), redact=self.redact, **chosen)

    def conceal(self, text: str) -> str:
        """`text` without any of the passwords and keys in these settings."""
        secrets = [str(value) for key, value in self.librdkafka.items() if _SECRET_PROPERTY.search(key)]
        secrets += [password for found in _URL_PASSWORD.findall(self.redis) for password in found]
        for secret in sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


KEYS = {declared.name.rstrip("_"): declared for declared in fields(Settings)}
"""Each setting under the name that users write."""


def load(flags: Mapping[str, Any], config: Path | None, environ: Mapping[str, str] = os.environ) -> Settings:
    """Merge the sources. A flag beats a variable, which beats the file; properties merge one by one."""
    from pydantic import TypeAdapter, ValidationError

    sources = [_read_file(config) if config else {}, _read_environment(environ), flags]
    values = {KEYS[key].name: value for source in sources for key, value in source.items()}
    values["librdkafka"] = {k: v for source in sources for k, v in source.get("librdkafka", {}).items()}
    try:
        return TypeAdapter(Settings).validate_python(values)
    except ValidationError as error:
        # The value stays out of the message: it may be a secret.
        first = error.errors()[0]
        raise SpanwatchError(f"setting {str(first['loc'][0]).rstrip('_')}: {first['msg']}") from None


def _read_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {
        key: value for key in KEYS if (value := environ.get(f"SPANWATCH_{key.upper()}"))
    }
    prefix = "SPANWATCH_LIBRDKAFKA_"
    values["librdkafka"] = {
        variable.removeprefix(prefix).lower().replace("_", "."): value
        for variable, value in environ.items()
        if variable.startswith(prefix)
    }
    return values


def _read_file(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SpanwatchError(f"can't read the settings in {path}: {error}") from None
    for key in values.keys() - KEYS.keys():
        hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key.lower(), KEYS, 1))
        raise SpanwatchError(f"{path}: there is no setting {key!r}{hint}")
    if not isinstance(properties := values.get("librdkafka", {}), dict):
        raise SpanwatchError(f"{path}: librdkafka must be a table, under [librdkafka]")
    if isinstance(values.get("from"), datetime):
        values["from"] = values["from"].isoformat()
    return values | {"librdkafka": _flatten(properties)}


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `sasl.username` as nested tables; librdkafka wants the dotted name."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
