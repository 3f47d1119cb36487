"""What the readers of labeled formats have in common."""

from collections.abc import Iterable
from typing import Any

import msgspec

from spanwatch.parsing import Fields
from spanwatch.records import Span, SpanTuple


def message(
    fields: Fields, text: str, marks: Iterable[SpanTuple], id: Any = None, retract: Any = None
) -> bytes:
    """A training record as JSON, with each span once, by start and outermost first."""
    ordered = sorted(dict.fromkeys(marks), key=lambda mark: (mark[0], -mark[1]))
    record = {fields.text: text, "spans": [Span(*mark) for mark in ordered]}
    if retract is not None:
        record["retract"] = retract
    return msgspec.json.encode(record if id is None else {fields.id: id, **record})
