"""Errors that a user can act on. Anything else that is raised is a bug."""

import re
from collections.abc import Callable

_SETTING = re.compile(r"the setting `(\w+)`")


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


def setting(name: str) -> str:
    """How a message names a setting, so that `reword` can find it."""
    return f"the setting `{name}`"


def reword(message: str, spell: Callable[[str], str]) -> str:
    """The message with each setting as a front end spells it: `--text-field` on the command line, say."""
    return _SETTING.sub(lambda match: spell(match[1]), message)
