"""Which text of a document its phrases come from, and how severe a log entry is."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from spanwatch.records import Document


class Severity(IntEnum):
    NORMAL = 0
    UNKNOWN = 1
    WARNING = 2
    ERROR = 3  # Or worse.


_FATAL_LEVELS = "critical crit alert emergency emerg panic fatal ftl f"
_LEVELS = {
    Severity.NORMAL: "trace debug verbose fine finer finest config info information notice t d v i",
    Severity.WARNING: "warn warning wrn w",
    Severity.ERROR: f"error err severe failure e {_FATAL_LEVELS}",
}
_SEVERITIES = {name: severity for severity, names in _LEVELS.items() for name in names.split()}


@lru_cache(256)
def severity_of(level: str | None) -> Severity:
    """Programs disagree on what the numbers 30 and 40 mean, so only 50 and 60 count as errors."""
    if level in ("50", "60"):
        return Severity.ERROR
    return _SEVERITIES.get((level or "").strip().lower(), Severity.UNKNOWN)


@lru_cache(256)
def is_fatal(level: str | None) -> bool:
    """Whether it is worse than an error."""
    return level == "60" or (level or "").strip().lower() in _FATAL_LEVELS.split()


def template_of(document: Document) -> str | None:
    """Its template, if that is its text with parts masked, and not a name such as that of a mail's layout."""
    template = document.template
    if template and (document.template_id or "<" in template or "{" in template or template in document.text):
        return template
    return None


def phrase_texts(documents: Sequence[Document]) -> list[str]:
    """Each one's template, or else its text. What a template masks is watched as values."""
    return [template_of(each) or each.text if each.template else each.text for each in documents]
