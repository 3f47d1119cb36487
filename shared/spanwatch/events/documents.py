"""Documents as a Python caller gives them."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from numbers import Real
from typing import Any

from spanwatch.errors import BadRecord
from spanwatch.records import Document
from spanwatch.times import parse_time

Documents = Iterable[Document | Mapping[str, Any] | str]


def as_documents(items: Documents, default_time: float | None = None) -> list[Document]:
    """From `Document`s, or mappings with `text`, `time` and perhaps `id` and `stream`.

    With a default time, a plain text will do, and its id is its index.
    """
    return [
        item if isinstance(item, Document) else _convert(item, index, default_time)
        for index, item in enumerate(items)
    ]


def _convert(item: Mapping[str, Any] | str, index: int, default_time: float | None) -> Document:
    fields = item if isinstance(item, Mapping) else {"text": item, "id": index}
    text, time, stream = fields.get("text"), fields.get("time", default_time), fields.get("stream")
    try:
        if not isinstance(text, str):
            raise BadRecord("missing_text", "it needs a `text` that is a string")
        if isinstance(time, datetime):
            seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        elif isinstance(time, str):
            seconds = parse_time(time)
        elif isinstance(time, Real) and math.isfinite(time):
            seconds = parse_time(float(time))
        else:
            raise BadRecord("missing_time", "it needs a `time`: a datetime, ISO 8601, or seconds since 1970")
    except BadRecord as error:
        raise BadRecord(error.reason, f"document {index}: {error}") from None
    return Document(text, seconds, fields.get("id"), None if stream is None else str(stream))
