"""Logging to standard error. No record text is ever passed to a logger, and secrets are masked here."""

import json
import logging
import time
from datetime import UTC, datetime

from spanwatch_services.settings.groups.connection import ConnectionSettings

log = logging.getLogger("spanwatch")
kafka_log = logging.getLogger("spanwatch.kafka")
# Every client is given all of the user's properties, and says so of those that are for the other kind.
kafka_log.addFilter(lambda record: "property and will be ignored by this" not in record.getMessage())

REPEAT_SECONDS = 30


class _Formatter(logging.Formatter):
    def __init__(self, settings: ConnectionSettings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "message": self._settings.conceal(super().format(record)),
        }
        return json.dumps(line) if self._settings.log_format == "json" else " ".join(line.values())


class _Repeats(logging.Filter):
    """Drops a warning that was logged a moment ago, so that an outage doesn't flood the log.

    Warnings are alike if their text is, or if they pass the same `extra={"kind": ...}`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._logged: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        now = time.monotonic()
        self._logged = {kind: at for kind, at in self._logged.items() if now - at < REPEAT_SECONDS}
        kind = getattr(record, "kind", None) or record.getMessage()
        if kind in self._logged:
            return False
        self._logged = self._logged | {kind: now}
        return True


def configure(settings: ConnectionSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    handler.addFilter(_Repeats())
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(settings.log_level.upper())
    # What matters in librdkafka's own log also reaches us as an error, which we report in our own words.
    kafka_log.setLevel(logging.DEBUG if settings.log_level == "debug" else logging.CRITICAL)
