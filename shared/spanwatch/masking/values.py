"""A value to hide, and how values that overlap become one mask."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

LABELS = (
    *("email", "phone", "card", "iban", "account", "national_id", "ip", "mac", "secret"),
    *("name", "address", "birth_date"),
)
"""What is masked with no model."""

Evidence = Literal["form", "context", "guess"]
"""A value is known by its own form, by what is around it (a cue, a field's name, a model), or only looks
like one."""


class Value(NamedTuple):
    start: int
    end: int
    label: str
    text: str  # What its pseudonym is made from. The mask may cover more.
    evidence: Evidence
    confidence: float | None = None


def merge_overlaps(values: Iterable[Value]) -> list[Value]:
    """In order. Values that overlap become one, which is named after the longest that is not a guess."""
    merged: list[Value] = []
    for value in sorted(values, key=lambda value: value.start):
        if not merged or value.start >= merged[-1].end:
            merged.append(value)
            continue
        last = merged[-1]
        best = max(last, value, key=lambda each: (each.evidence != "guess", len(each.text)))
        merged[-1] = best._replace(start=last.start, end=max(last.end, value.end))
    return merged
