"""What a test has found, before it is known whether that raises an alert."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from spanwatch.events.alerts import Example, Kind, Phrase
from spanwatch.events.frames.fields import template_name, values_of
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS
from spanwatch.events.grouping.stories import StoryKeys
from spanwatch.records import Document

MAX_PHRASES = 10
_COMPARED_WORDS = 10 * MAX_PHRASE_WORDS  # The rest of a phrase is not compared.


class Scope(NamedTuple):
    extent: Literal["global", "local"]
    streams: list[str]


class Subject(msgspec.Struct, gc=False):
    """Which documents an alert is about, so that they can be found in other frames too."""

    words: list[list[int]] = []  # The hashes of each phrase's words, for an event or a change.
    streams: list[str | None] | None = None  # None: any.
    text: str | None = None
    template: str | None = None  # As `template_name` gives it.
    label: str | None = None
    value: str | None = None
    low: float = -math.inf  # The bounds of a number.
    high: float = math.inf

    def matches(self, document: Document) -> bool:
        """For the kinds that have no `words`."""
        if self.streams is not None and document.stream not in self.streams:
            return False
        if self.text is not None:
            return document.text == self.text
        if self.label is None:
            return self.template is None or template_name(document) == self.template
        return template_name(document) == self.template and any(
            text == self.value
            or (self.value is None and number is not None and self.low <= number <= self.high)
            for label, text, number in values_of(document)
            if label == self.label
        )


class AlertBody(msgspec.Struct, gc=False):
    """What an alert tells its reader."""

    since: int
    documents: int
    scope: Scope
    phrases: list[Phrase]
    examples: list[Example]
    subject: Subject


class Finding(msgspec.Struct, gc=False):
    """Enough to tell whether it raises an alert. Only one that does is put into words."""

    kind: Kind
    log_p: float
    keys: StoryKeys
    describe: Callable[[], AlertBody]
    documents: np.ndarray | None = None  # The distinct documents of this frame that show it.


class ShownWords(set[int]):
    """The words that an alert's phrases have used, so that each further phrase adds something."""

    def new_in(self, phrase: Sequence[int], is_context: bool = False) -> Collection[int]:
        """Its new words, if they are half of it, or for context, more than half."""
        if len(phrase) == 1:  # As most are.
            return () if phrase[0] in self else (phrase[0],)
        words = set(phrase[:_COMPARED_WORDS])
        new = words - self
        is_enough = 2 * len(new) > len(words) if is_context else 2 * len(new) >= len(words)
        return new if is_enough else ()

    def accepts(self, phrase: Sequence[int], is_context: bool = False) -> bool:
        """Whether enough of it is new. If so, its words are now used."""
        self.update(new := self.new_in(phrase, is_context))
        return bool(new)


def scope_of(affected: list[str | None], present: int, known: int) -> Scope:
    """An alert is global if it is in at least two streams and half of those present, or only one is known."""
    is_global = known == 1 or len(affected) >= max(2, present / 2)
    return Scope("global" if is_global else "local", [name for name in affected if name is not None])
