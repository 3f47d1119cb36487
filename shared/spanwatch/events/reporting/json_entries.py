"""An entry of a JSON log, as a person would read it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from spanwatch.records import Document

_SLOT_OR_ESCAPE = re.compile(r"<[^<>\s]*>|\\+(?:u\w{4}|.)")


def readable_entry(document: Document, at: int) -> tuple[str, int]:
    """Its message and then its other values as `label=value`, and where offset `at` of its text lies in that.

    The message is the shortest string that fits the template. Any other document keeps its text.
    """
    text, template = document.text, document.template
    if not (document.template_id and template and text.startswith("{")):
        return text, at
    words, length = _SLOT_OR_ESCAPE.sub(" ", template).split(), len(template.split())
    fitting = [
        string
        for string in _strings(text)
        if len(string.split()) >= length and all(word in string for word in words)
    ]
    if not words or not fitting:
        return text, at
    shown = message = min(fitting, key=len).strip()
    place = 0
    for span in document.spans or ():
        value = text[span.start : span.end]
        is_in_message = value in message
        if not is_in_message:
            shown += f" {span.label}={value}"
        if span.start <= at < span.end:
            place = message.find(value) if is_in_message else len(shown) - len(value)
    return shown, place


def _strings(text: str) -> Iterator[str]:
    """Those at any depth, also of JSON inside a string, as Docker wraps it."""
    pending: list[Any] = [text]
    while pending:
        value = pending.pop()
        if isinstance(value, str) and value.startswith("{"):
            with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
                value = msgspec.json.decode(value)
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, str):
            yield value
