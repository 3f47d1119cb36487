"""What the trainer, the classifier and the detector have in common."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class WorkerSettings(Group):
    title = "Worker"

    from_: str = setting(
        "earliest", "Where a new group starts: earliest, latest or an ISO 8601 time (UTC by default)."
    )
    offset_reset: str | None = setting(
        None,
        "Where to go on if stored offsets don't fit the topic: earliest, latest, a time, or stored."
        " Unset: stop and ask.",
        example="earliest",
    )
    delivery: Literal["exactly-once", "at-least-once"] = setting(
        "exactly-once",
        "at-least-once suits a broker without transactions; a crash may repeat output.",
    )
    batch_size: int = setting(50_000, "The most records in one commit.", ge=1, le=1_000_000)
    metrics_host: str = setting("127.0.0.1", "Address that serves /metrics, /livez and /readyz.")
    metrics_port: int = setting(0, "Its port. 0 takes a free one and logs it.", ge=0, le=65535)

    def __post_init__(self) -> None:
        super().__post_init__()
        start_time(self.from_)
        if self.offset_reset not in (None, "stored"):
            start_time(self.offset_reset, "offset_reset must be stored,")


def start_time(start: str, demand: str = "from must be") -> float | None:
    """A place to start, in seconds since the epoch, if it is a time."""
    if start in ("earliest", "latest"):
        return None
    try:
        moment = datetime.fromisoformat(start)
    except ValueError:
        example = time.strftime("%Y-%m-%dT00:00:00Z")
        raise SpanwatchError(f"{demand} earliest, latest or a time such as {example}") from None
    return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
