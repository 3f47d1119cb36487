"""Errors that a user can act on. Anything else that is raised is a bug."""


class SpanwatchError(Exception):
    """A failure whose one-line message says what is wrong and what to do."""


class BadRecord(SpanwatchError, ValueError):
    """One record can't be used. The message never quotes the record's text, so it is safe to log.

    `reason` is a short name from a fixed set, such as "crossing_spans", fit for a metric label.
    """

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class BadModel(SpanwatchError, ValueError):
    """Stored state is damaged, is not ours, or has a newer format than this release reads."""
