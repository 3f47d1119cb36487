"""What a check of a server or a setting found."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from spanwatch.errors import SpanwatchError


class CheckResult(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str


def guarded(look: Callable[..., Iterator[CheckResult]], *arguments: object) -> Iterator[CheckResult]:
    """The results of a check. An error ends that check alone, as a problem."""
    try:
        yield from look(*arguments)
    except SpanwatchError as error:
        yield CheckResult("problem", str(error))
