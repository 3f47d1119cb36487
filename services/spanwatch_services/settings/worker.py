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
    delivery: Literal["exactly-once", "at-least-once"] = setting(
        "exactly-once",
        "at-least-once suits a broker without transactions; a crash may repeat output.",
    )
    batch_size: int = setting(50_000, "The most records in one commit.", ge=1, le=1_000_000)
    metrics_host: str = setting("127.0.0.1", "Address that serves /metrics, /livez and /readyz.")
    metrics_port: int = setting(0, "Its port. 0 takes a free one and logs it.", ge=0, le=65535)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.start_time()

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
