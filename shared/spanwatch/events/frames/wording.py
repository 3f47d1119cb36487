"""Which text of a document its phrases come from, and how severe a log entry is."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from spanwatch.log_levels import ERROR_LEVELS, FATAL_LEVELS, LETTERS, LEVELS, ROUTINE_LEVELS, WARNING_LEVELS
from spanwatch.records import Document


class Severity(IntEnum):
    NORMAL = 0
    UNKNOWN = 1
    WARNING = 2
    ERROR = 3  # Or worse.


# Programs disagree on what the numbers 30 and 40 mean, so only 50 and 60 are read.
_RARER_SPELLINGS = {"T": "TRACE", "CONFIG": "INFO", "FAILURE": "ERROR", "50": "ERROR", "60": "FATAL"}
_SPELLINGS = LEVELS | LETTERS | _RARER_SPELLINGS
_SEVERITIES = {
    **dict.fromkeys(ROUTINE_LEVELS, Severity.NORMAL),
    **dict.fromkeys(WARNING_LEVELS, Severity.WARNING),
    **dict.fromkeys(ERROR_LEVELS, Severity.ERROR),
}


@lru_cache(256)
def severity_of(level: str | None) -> Severity:
    return _SEVERITIES.get(_spelled_out(level), Severity.UNKNOWN)


@lru_cache(256)
def is_fatal(level: str | None) -> bool:
    """Whether it is worse than an error."""
    return _spelled_out(level) in FATAL_LEVELS


def _spelled_out(level: str | None) -> str:
    return _SPELLINGS.get((level or "").strip().upper(), "")


def template_of(document: Document) -> str | None:
    """Its template, if that is its text with parts masked, and not a name such as that of a mail's layout."""
    template = document.template
    if template and (document.template_id or "<" in template or "{" in template or template in document.text):
        return template
    return None


def phrase_texts(documents: Sequence[Document]) -> list[str]:
    """Each one's template, or else its text. What a template masks is watched as values."""
    return [template_of(each) or each.text if each.template else each.text for each in documents]
