"""Plans for shapes that differ from a planned one only by a name, such as a user's.

A plain word can't be told from prose by its form, so each new name makes a new shape. Moving the offsets of
a plan costs a tenth of making one, which doubles the speed on a log with thousands of names.
"""

from collections.abc import Container, Iterable
from string import ascii_lowercase
from typing import NamedTuple

from spanwatch.log_templates.lines.english import has_meaning
from spanwatch.log_templates.lines.layout import Range
from spanwatch.log_templates.output.plans import Plan

_MAX_PER_SKELETON = 32  # The least recently used makes way.
_MAX_NAME_LENGTH = 40
_LETTERS = ascii_lowercase.encode()


class _Entry(NamedTuple):
    before: str  # The shape on each side of the name.
    after: str
    length: int  # Of the name.
    plan: Plan


class NameCache:
    def __init__(self, constants: Container[str]) -> None:
        """A word in `constants` is part of some template, which may suit its line better."""
        self._constants = constants
        self._by_skeleton: dict[bytes, list[_Entry]] = {}

    def add(self, shape: str, plan: Plan, words: Iterable[Range]) -> None:
        """`words` are where the shape has words in its template's slots."""
        for start, end in words:
            if self._is_name(shape[start:end]):
                entries = self._by_skeleton.setdefault(_skeleton(shape), [])
                entries.insert(0, _Entry(shape[:start], shape[end:], end - start, plan))
                del entries[_MAX_PER_SKELETON:]

    def plan(self, shape: str) -> Plan | None:
        entries = self._by_skeleton.get(_skeleton(shape), [])
        for index, (before, after, length, plan) in enumerate(entries):
            if shape.startswith(before) and shape.endswith(after) and plan.revision == plan.template.revision:
                name = shape[len(before) : len(shape) - len(after)]
                if self._is_name(name):
                    entries.insert(0, entries.pop(index))
                    return plan.shifted(len(before), len(name) - length)
        return None

    def _is_name(self, word: str) -> bool:
        is_plain = word.isalpha() and word.islower() and len(word) <= _MAX_NAME_LENGTH
        return is_plain and word not in self._constants and not has_meaning(word)


def _skeleton(shape: str) -> bytes:
    return shape.encode().translate(None, _LETTERS)
