"""The optional parts of a document: its author, level, template, spans and watched fields.

Other programs use the same keys for other things, so a value of another shape is ignored, never refused.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from spanwatch.parsing import Fields
from spanwatch.records import Document, Span

_MASK_WITHOUT_PSEUDONYM = re.compile(r"<\w+(?<!_[a-z]{12})>")


def add_details(document: Document, value_of: Callable[[str], Any], fields: Fields) -> Document:
    """Fill in a new document. `value_of` gives the record's value for a field's name, or None."""
    author = value_of(fields.author)
    if isinstance(author, dict) and author:  # A whole profile: the same one is the same author.
        author = msgspec.json.encode(author, enc_hook=str).decode()
    document.author = known_author(_name(author) or "")
    document.level = _name(value_of(fields.level))
    document.template = _name(value_of("template"))
    document.template_id = _name(value_of("template_id"))
    document.replaces = [str(old) for old in _shaped(value_of("replaces"), list[str | int])] or None
    document.spans = _shaped(value_of("spans"), list[Span]) or None
    watched = {name: value for name in fields.watch if (value := value_of(name)) is not None}
    document.watched = watched or None
    return document


def details_of(document: Document, fields: Fields) -> dict[str, Any]:
    """The members of a record from which `add_details` reads the same; None for those that it lacks."""
    return {
        fields.author: document.author,
        fields.level: document.level,
        "template": document.template,
        "template_id": document.template_id,
        "replaces": document.replaces,
        "spans": document.spans,
        **(document.watched or {}),
    }


def known_author(name: str) -> str | None:
    """Masked with no key, every author is `<email>`, say. They must not all count as one person."""
    return None if not name or (name[0] == "<" and _MASK_WITHOUT_PSEUDONYM.fullmatch(name)) else name


def _name(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():  # As pandas gives a column of ints that has gaps.
        value = int(value)
    return str(value) or None if isinstance(value, str | int) else None


def _shaped(value: Any, shape: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        return []
    try:
        return msgspec.convert(value, shape, strict=False, from_attributes=True)
    except msgspec.ValidationError:
        return []
