"""Spans of a text, moved to where they lie in the masked text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from spanwatch.masking.texts import MaskedText

JsonSpan = dict[str, Any]


def are_spans(value: Any) -> bool:
    """Other programs use the key `spans` for other things."""
    return type(value) is list and all(
        type(span) is dict and type(span.get("start")) is type(span.get("end")) is int for span in value
    )


def move_spans(spans: Iterable[JsonSpan], masked: MaskedText) -> list[JsonSpan]:
    """A span inside a mask is dropped: four spans of four digits would spell out a card number.

    One that reaches into a mask grows to hold the placeholder, and keeps only its label.
    """
    moved = []
    for span in spans:
        start, end = span["start"], span["end"]
        first = bisect_right(masked.replaced, start, key=itemgetter(1))  # The masks that it overlaps.
        stop = bisect_left(masked.replaced, end, key=itemgetter(0))
        start, end = start + _shift(masked, first), end + _shift(masked, stop)
        if first < stop:
            start, end = min(start, masked.spans[first].start), max(end, masked.spans[stop - 1].end)
            span = {"start": start, "end": end, "label": span.get("label")}
            if (start, end) == (masked.spans[first].start, masked.spans[first].end):
                continue
        if 0 <= start < end <= len(masked.text):
            moved.append(span | {"start": start, "end": end, "text": masked.text[start:end]})
    return moved


def _shift(masked: MaskedText, masks_before: int) -> int:
    if masks_before == 0:
        return 0
    return masked.spans[masks_before - 1].end - masked.replaced[masks_before - 1][1]
