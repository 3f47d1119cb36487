"""One id for an event over all the frames that it lasts."""

from collections import Counter

import msgspec
import xxhash

_MAX_STORIES = 500
_MAX_KEYS = 48


class Story(msgspec.Struct, array_like=True):
    id: str
    last: int  # The start of the last frame with an alert of it.
    keys: list[int]  # Hashes of its phrases, the earliest first.


def make_id(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


class Stories:
    """The stories that may still go on. An event belongs to the one with which it shares the most phrases."""

    def __init__(self, stories: list[Story]) -> None:
        self.live = {story.id: story for story in stories}  # The least recently seen first.
        self._owner = {key: story for story in stories for key in story.keys}

    def expire(self, before: int) -> None:
        while self.live:
            oldest = next(iter(self.live.values()))
            if oldest.last >= before and len(self.live) <= _MAX_STORIES:
                break
            del self.live[oldest.id]
            for key in oldest.keys:
                del self._owner[key]

    def assign(self, keys: list[int], start: int) -> tuple[str, bool]:
        """The story of an event with these keys, most significant first; and whether it is a new one."""
        votes = Counter(self._owner[key].id for key in keys if key in self._owner)
        story = (
            self.live.pop(votes.most_common(1)[0][0]) if votes else Story(make_id(start, keys[0]), start, [])
        )
        self.live[story.id], story.last = story, start
        fresh = [key for key in dict.fromkeys(keys) if key not in self._owner][: _MAX_KEYS // 2]
        # A long story keeps its first phrases and its latest ones.
        excess = max(len(story.keys) + len(fresh) - _MAX_KEYS, 0)
        for key in story.keys[_MAX_KEYS // 2 : _MAX_KEYS // 2 + excess]:
            del self._owner[key]
        del story.keys[_MAX_KEYS // 2 : _MAX_KEYS // 2 + excess]
        story.keys += fresh
        self._owner.update(dict.fromkeys(fresh, story))
        return story.id, not votes
