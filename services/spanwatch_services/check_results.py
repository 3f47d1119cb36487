"""What a check of a server or a setting found."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str
