"""The choices that are part of a model."""

from typing import Annotated, Literal

import msgspec

from spanwatch.errors import SpanwatchError
from spanwatch.labeling.limits import DEFAULT_MAX_COUNTERS


class Options(msgspec.Struct, frozen=True):
    tokens: Literal["words", "chars"] = "words"
    paper: bool = False
    window: Annotated[int, msgspec.Meta(ge=2)] | None = None
    max_counters: Annotated[int, msgspec.Meta(ge=1_000, le=100_000_000)] = DEFAULT_MAX_COUNTERS


def checked_options(**given: object) -> Options:
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise SpanwatchError(f"bad model option: {error}") from None
