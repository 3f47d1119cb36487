"""The values in a frame's documents: those of their spans, and of the fields that are watched."""

import math
import re
from typing import Any, NamedTuple

from spanwatch.events.frames.frame import Frame
from spanwatch.events.frames.wording import template_of
from spanwatch.records import Document

MAX_VALUE_CHARACTERS = 100  # A longer value is known by its start.
_MAX_VALUES = 100  # Of one document.
_PROCESS_LABELS = frozenset({"pid", "header"})  # Of a log entry's header. They change at each restart.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,11})(?:\.\d+)?(?= ?[a-zA-Zµ%]{0,3}\Z)")


class Field(NamedTuple):
    label: str
    template: str | None  # Its id or its text. Values are compared only within a template.


class FieldValues(NamedTuple):
    """An entry for each time that a field has a value in a frame."""

    field: Field
    texts: list[str]
    numbers: list[float | None]
    documents: list[int]  # In `Frame.received`.


def fields_of(frame: Frame) -> list[FieldValues]:
    fields: dict[tuple[str, str | None], FieldValues] = {}
    for index in [index for index, each in enumerate(frame.received) if each.spans or each.watched]:
        document = frame.received[index]
        template = template_name(document)
        for label, text, number in values_of(document):
            if (values := fields.get((label, template))) is None:
                values = fields[label, template] = FieldValues(Field(label, template), [], [], [])
            values.texts.append(text)
            values.numbers.append(number)
            values.documents.append(index)
    return list(fields.values())


def template_name(document: Document) -> str | None:
    return document.template_id or template_of(document)


def values_of(document: Document) -> list[tuple[str, str, float | None]]:
    """Each value's label, its text, and its number if it is one. Plain tuples are a third quicker."""
    values = []
    for span in document.spans or ():
        if span.label not in _PROCESS_LABELS:
            canonical = span.value if type(span.value) is str else None  # Aliases count as one value.
            text = (canonical or span.text or document.text[span.start : span.end])[:MAX_VALUE_CHARACTERS]
            values.append((span.label, text, _number(span.value, text)))
    if document.watched:
        for name, given in document.watched.items():
            for value in given if isinstance(given, list) else [given]:
                if isinstance(value, str | int | float) and (text := str(value).strip()):
                    values.append((name, text[:MAX_VALUE_CHARACTERS], _number(value, text)))
    return values[:_MAX_VALUES]


def _number(value: Any, text: str) -> float | None:
    """The value, or else the number with which the text begins, if no more than a unit follows."""
    if type(value) in (int, float):
        return value if abs(value) < 1e15 and math.isfinite(value) else None
    match = _NUMBER.match(text)
    return float(match[0]) if match else None
