"""The choices that are part of a model."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.limits import DEFAULT_MAX_COUNTERS


class Options(msgspec.Struct, frozen=True):
    tokens: Literal["words", "chars"] = "words"
    paper: bool = False
    window: Annotated[int, msgspec.Meta(ge=2)] | None = None
    max_counters: Annotated[int, msgspec.Meta(ge=1_000, le=100_000_000)] = DEFAULT_MAX_COUNTERS


def checked_options(**given: object) -> Options:
    try:
        return msgspec.convert(
            {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}, Options
        )
    except msgspec.ValidationError as error:
        choices = "; use 'words' or 'chars'" if "$.tokens" in str(error) else ""
        raise SpanwatchError(f"bad model option: {error}{choices}") from None
