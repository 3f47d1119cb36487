"""Dead letters: a record's own key, bytes and headers, with our explanation in further headers."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import Message

from spanwatch.errors import BadRecord
from spanwatch_services.logs import log

PREFIX = "spanwatch.error."
# On a replayed training record: the offset of its original. If that offset no longer holds the original, as
# on another cluster, it is `@` and the time of the dead letter, in milliseconds.
REPLAY_OF = "spanwatch.replay.of"
REPLAY_IN_DOUBT = "replay_in_doubt"  # The reason for refusing one whose original may have been learned.
SCHEMA_ID = "__value_schema_id"  # Where Schema Registry's serializers may name a value's schema.
Headers = list[tuple[str, Any]]


def headers_of(message: Message) -> Headers:
    """A message's headers; none if a name is not UTF-8, which the client can't hand over."""
    try:
        return message.headers() or []  # type: ignore[return-value]
    except (UnicodeDecodeError, SystemError):
        return []


def replay_header(message: Message) -> bytes:
    """Empty unless the message is a replayed training record."""
    return dict(headers_of(message)).get(REPLAY_OF) or b""


def header_number(digits: bytes) -> int | None:
    return int(digits) if digits.isdigit() and len(digits) < 19 else None


class DeadLetter(NamedTuple):
    message: Message
    error: BadRecord

    def is_before(self, offsets: Mapping[int, int]) -> bool:
        return (self.message.offset() or 0) < offsets.get(self.message.partition() or 0, 0)

    def explanation(self, role: str) -> Headers:
        facts = {
            "reason": self.error.reason,
            "message": self.error.message[:500],
            "service": role,
            "topic": self.message.topic(),
            "partition": self.message.partition(),
            "offset": self.message.offset(),
            "timestamp": self.message.timestamp()[1],
        }
        return [(PREFIX + name, str(fact).encode(errors="replace")) for name, fact in facts.items()]


def explanation_of(message: Message) -> dict[str, str]:
    """What the headers of a dead letter say about it."""
    return {
        name.removeprefix(PREFIX): value.decode(errors="replace")
        for name, value in headers_of(message)
        if name.startswith(PREFIX) and value is not None
    }


class FloodWatch:
    """Notices when nearly every record is a dead letter, as happens with a wrong field name or format."""

    SHARE = 0.9
    LEAST_RECORDS = 20
    HALF_LIFE_SECONDS = 60
    HALF_LIFE_RECORDS = 1000

    def __init__(self) -> None:
        self._records = 0.0
        self._reasons: dict[str, float] = {}
        self._time = time.monotonic()

    def flooded(self, records: int, letters: list[DeadLetter]) -> bool:
        """Count one batch, and log its dead letters."""
        now = time.monotonic()
        kept = 0.5 ** ((now - self._time) / self.HALF_LIFE_SECONDS + records / self.HALF_LIFE_RECORDS)
        self._time = now
        self._records = self._records * kept + records
        counts = Counter(letter.error.reason for letter in letters)
        self._reasons = {r: self._reasons.get(r, 0) * kept + counts[r] for r in {*self._reasons, *counts}}
        for reason, (message, error) in {letter.error.reason: letter for letter in letters}.items():
            place = f"{message.topic()}[{message.partition()}]@{message.offset()}"
            log.warning("dead letter from %s (%s): %s", place, reason, error, extra={"kind": reason})
        if self._records < self.LEAST_RECORDS or sum(self._reasons.values()) < self.SHARE * self._records:
            return False
        log.error(
            "NEARLY EVERY RECORD IS A DEAD LETTER, most often for %s; see `spanwatch tail dead-letters`",
            max(self._reasons, key=self._reasons.__getitem__),
        )
        return True
