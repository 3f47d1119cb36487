"""One id for an event over all the frames that it lasts."""

from collections import Counter
from typing import NamedTuple

import msgspec
import xxhash

_MAX_STORIES = 500
_MAX_STOPS = 1000
_KEYS = 24  # A story keeps this many of its first phrases, and as many of its latest.


class Marks(NamedTuple):
    """Hashes of an event's phrases, by which its story is known."""

    keys: list[int]  # Its significant ones, the most significant first.
    names: list[int]  # The first few of those, if they are rare enough to mean nothing else.
    mentions: list[int]  # Others that most of its documents hold.


class LiveStory(msgspec.Struct, array_like=True):
    id: str
    last: int  # The start of the last frame with an alert of it.
    names: list[int]
    keys: list[int]


def make_id(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


class Stories:
    """The stories that may still go on, and the stops that have been reported."""

    def __init__(self, stories: list[LiveStory], stops: list[int]) -> None:
        self.live = {story.id: story for story in stories}  # The least recently seen first.
        self.stops = stops
        self._owner = {key: story for story in stories for key in story.keys}

    def expire(self, before: int) -> None:
        while self.live:
            oldest = next(iter(self.live.values()))
            if oldest.last >= before and len(self.live) <= _MAX_STORIES:
                break
            del self.live[oldest.id]
            for key in oldest.keys:
                del self._owner[key]

    def assign(self, marks: Marks, start: int) -> tuple[str, bool]:
        """An event's story, and whether that is new.

        It is the one that shares the most keys with the event, or failing that, one that it names.
        """
        owner = self._owner
        votes = [owner[key].id for key in marks.keys if key in owner]
        votes = votes or [owner[key].id for key in marks.mentions if key in owner and key in owner[key].names]
        if votes:
            story = self.live.pop(Counter(votes).most_common(1)[0][0])
        else:
            story = LiveStory(make_id(start, marks.keys[0]), start, marks.names, [])
        self.live[story.id], story.last = story, start
        if fresh := [key for key in dict.fromkeys(marks.keys) if key not in owner][:_KEYS]:
            story.keys += fresh
            owner.update(dict.fromkeys(fresh, story))
            for key in story.keys[_KEYS:-_KEYS]:
                del owner[key]
            del story.keys[_KEYS:-_KEYS]
        return story.id, not votes

    def is_new_stop(self, key: int) -> bool:
        """A phrase that has stopped stays significant for many frames, and is reported in the first."""
        if key in self.stops:
            return False
        self.stops = [*self.stops[-_MAX_STOPS:], key]
        return True
