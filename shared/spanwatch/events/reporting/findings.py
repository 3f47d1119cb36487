"""What a test has found, before it is known whether that raises an alert."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from spanwatch.events.alerts import Example, Phrase
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS
from spanwatch.events.grouping.stories import StoryKeys

MAX_PHRASES = 10
_COMPARED_WORDS = 10 * MAX_PHRASE_WORDS  # The rest of a phrase is not compared.


class Scope(NamedTuple):
    extent: Literal["global", "local"]
    streams: list[str]


class AlertBody(msgspec.Struct, gc=False):
    """What an alert tells its reader."""

    since: int
    documents: int
    scope: Scope
    phrases: list[Phrase]
    examples: list[Example]
    words: list[list[int]]  # The hashes of the words of each phrase that is not context.


class Finding(msgspec.Struct, gc=False):
    """Enough to tell whether it raises an alert. Only one that does is put into words."""

    kind: Literal["event", "change"]
    log_p: float
    keys: StoryKeys
    describe: Callable[[], AlertBody]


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
