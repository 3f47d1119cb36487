"""One id for an event over all the frames that it lasts."""

from itertools import filterfalse

import msgspec
import xxhash

_MAX_STORIES = 500
_MAX_DISAPPEARANCES = 1000
_KEYS = 24  # A story keeps this many of its first phrases, and as many of its latest.


class StoryKeys(msgspec.Struct, gc=False):
    """Hashes of an event's phrases, by which its story is known."""

    lead: list[int]  # The first few of its first meme.
    keys: list[int]  # Those of all its memes.
    is_rare: bool  # Its first meme is so unusual that it can mean nothing else.
    is_faint: bool  # Its first meme is a common one, and only a little or gradually up.
    mentions: list[int]  # Any that most of its documents hold.


class LiveStory(msgspec.Struct, array_like=True):
    id: str
    last: int  # The start of the last frame with an alert of it.
    names: list[int]  # Its first `lead`, if that was rare.
    keys: list[int]


def make_id(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


class Stories:
    """The stories that may still go on, and the disappearances that have been reported."""

    def __init__(self, stories: list[LiveStory], disappearances: list[int]) -> None:
        self.live = {story.id: story for story in stories}  # The least recently seen first.
        self.disappearances = disappearances
        self._owner = {key: story for story in stories for key in story.keys}

    def expire(self, before: int) -> None:
        while self.live:
            oldest = next(iter(self.live.values()))
            if oldest.last >= before and len(self.live) <= _MAX_STORIES:
                break
            del self.live[oldest.id]
            for key in oldest.keys:
                del self._owner[key]

    def assign(self, event: StoryKeys, start: int) -> tuple[str, bool] | None:
        """An event's story, and whether that is new.

        It is the one that knows its first meme, or failing that, one that most of its documents name.
        Sharing a lesser phrase is not enough: two disasters both draw "prayers". A common phrase that is
        up only in the documents of a story, as "on" is with "on fleek", is a side effect, and gives None.
        """
        owner, is_owned = self._owner, self._owner.__contains__
        named = [owner[key] for key in filter(is_owned, event.mentions) if key in owner[key].names]
        if named and event.is_faint and all(set(story.names).isdisjoint(event.keys) for story in named):
            return None
        votes = [owner[key].id for key in event.lead if key in owner] or [story.id for story in named]
        if votes:
            story = self.live.pop(max(votes, key=votes.count) if len(votes) > 2 else votes[0])
        else:
            story = LiveStory(make_id(start, event.keys[0]), start, event.lead if event.is_rare else [], [])
        self.live[story.id], story.last = story, start
        if fresh := list(dict.fromkeys(filterfalse(is_owned, event.keys)))[:_KEYS]:
            story.keys += fresh
            owner.update(dict.fromkeys(fresh, story))
            for key in story.keys[_KEYS:-_KEYS]:
                del owner[key]
            del story.keys[_KEYS:-_KEYS]
        return story.id, not votes

    def note_disappearance(self, key: int) -> None:
        """A phrase that has stopped stays significant for many frames, and is reported in the first."""
        self.disappearances = [*self.disappearances[-_MAX_DISAPPEARANCES:], key]
