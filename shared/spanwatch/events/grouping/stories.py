"""One id for an incident over all the frames that it lasts, whatever shows it."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import Literal

import msgspec
import numpy as np

from spanwatch.events.frames.frame import Frame
from spanwatch.events.keys import make_id, make_key
from spanwatch.events.options import MINUTE, Options
from spanwatch.text.words import occurrences

Symptom = Literal["error", "drop", "surge"]
"""An error or a shifted number; documents that stop; or many more documents than usual."""

_MAX_STORIES = 500
_MAX_DISAPPEARANCES = 1000
_KEYS = 24  # A story keeps this many of its first keys, and as many of its latest.
_MAX_STREAMS = 16
_SAME_MOMENT = 5 * MINUTE  # Symptoms that begin this close together, or in one frame, have one cause.
EMPTY_FRAME = 0.5  # The activity that a frame with no words counts as.
_QUIET_NIGHT = 0.25  # However few documents a frame has, it counts this much towards a story's recovery.


class RecoveryCheck(msgspec.Struct, array_like=True):
    """How to tell from a frame that a story's first phrase is still up."""

    words: list[int]
    stream: int | None  # The key of its stream, unless it is up in all.
    count: float  # It is up in a frame that has this many.
    patience: float  # Seconds without such a frame that would be unlikely if it were.


class StoryKeys(msgspec.Struct, gc=False):
    """What a finding's story is known by. Keys are hashes of phrases, values and streams."""

    lead: list[int]  # A story that has one of these is its story.
    keys: list[int]  # Those that it gives to its story.
    since: int
    is_rare: bool = True  # Its first meme is so unusual that it can mean nothing else.
    is_faint: bool = False  # Its first meme is a common one, and only a little or gradually up.
    mentions: list[int] = []  # Any phrases that most of its documents hold.
    symptom: Symptom | None = None
    streams: list[int] = []
    documents: float = 0.0  # More than usual.
    check: RecoveryCheck | None = None


class LiveStory(msgspec.Struct, array_like=True):
    id: str
    last: int  # The start of the last frame with a finding of it.
    names: list[int]  # Its first `lead`, if that was rare.
    keys: list[int]
    since: int = 0
    symptom: Symptom | None = None
    streams: list[int] = []
    documents: float = 0.0
    check: RecoveryCheck | None = None
    normal_for: float | None = None  # Seconds since anything of it was up. None: unknown, as in format 1.


class LiveStories:
    """The stories that may still go on, and the disappearances that have been reported."""

    def __init__(self, options: Options, stories: list[LiveStory], disappearances: list[int]) -> None:
        self.live = {story.id: story for story in stories}  # The least recently seen first.
        self.disappearances = disappearances
        self._options = options
        self._owner = {key: story for story in stories for key in story.keys}

    def owner(self, key: int) -> LiveStory | None:
        return self._owner.get(key)

    def advance(self, start: int, frame: Frame | None, activity: float, unusual: Iterable[int]) -> None:
        """End the stories that have recovered before this frame. `unusual` has the keys still up in it."""
        if not self.live:
            return
        options = self._options
        going_on = {story.id for story in map(self._owner.get, unusual) if story}
        for story in list(self.live.values()):
            patience = max(options.recovery_time, story.check.patience if story.check else 0)
            is_stale = story.last < start - options.story_gap and story.id not in going_on
            if is_stale or (story.normal_for or 0) >= patience or len(self.live) > _MAX_STORIES:
                del self.live[story.id]
                for key in story.keys:
                    del self._owner[key]
            elif story.id in going_on or (story.check and frame and _is_up(story.check, frame)):
                story.normal_for = 0.0
            elif story.normal_for is not None:
                story.normal_for += options.frame * (max(activity, _QUIET_NIGHT) if story.check else 1.0)

    def pass_time(self, frames: int) -> None:
        """So many frames went by with no document, and nothing unusual in that."""
        for story in self.live.values():
            if story.normal_for is not None:
                story.normal_for += frames * self._options.frame * (EMPTY_FRAME if story.check else 1)

    def is_side_effect(self, finding: StoryKeys) -> bool:
        """Whether it is a common phrase, up only in a story's documents, as "on" is with "on fleek"."""
        named = self._named_by(finding) if finding.is_faint else []
        return bool(named) and all(set(story.names).isdisjoint(finding.keys) for story in named)

    def find(self, finding: StoryKeys) -> LiveStory | None:
        """The story that knows its first meme, or failing that, one that most of its documents name.

        Sharing a lesser phrase is not enough: two disasters both draw "prayers".
        """
        votes = [self._owner[key] for key in finding.lead if key in self._owner] or self._named_by(finding)
        votes = votes or self._just_named_by(finding)
        if votes:
            ids = [story.id for story in votes]
            return self.live[max(ids, key=ids.count)]
        if finding.symptom:
            return next((s for s in reversed(self.live.values()) if self._has_one_cause(finding, s)), None)
        return None

    def begin(self, finding: StoryKeys, start: int) -> LiveStory:
        names = finding.lead if finding.is_rare else []
        return LiveStory(make_id(start, finding.keys[0]), start, names, [], finding.since, finding.symptom)

    def extend(self, story: LiveStory, finding: StoryKeys, start: int) -> None:
        self.live.pop(story.id, None)
        self.live[story.id] = story
        story.last, story.normal_for = start, 0.0
        story.documents += finding.documents
        story.check = story.check or finding.check
        story.streams = list(dict.fromkeys(story.streams + finding.streams))[:_MAX_STREAMS]
        self.give_keys(story, finding.keys)

    def give_keys(self, story: LiveStory, keys: list[int]) -> None:
        if fresh := list(dict.fromkeys(filterfalse(self._owner.__contains__, keys)))[:_KEYS]:
            story.keys += fresh
            self._owner.update(dict.fromkeys(fresh, story))
            for key in story.keys[_KEYS:-_KEYS]:
                del self._owner[key]
            del story.keys[_KEYS:-_KEYS]

    def note_disappearance(self, key: int) -> None:
        """A phrase that has stopped stays significant for many frames, and is reported in the first."""
        self.disappearances = [*self.disappearances[-_MAX_DISAPPEARANCES:], key]

    def _named_by(self, finding: StoryKeys) -> list[LiveStory]:
        owner = self._owner
        return [owner[key] for key in filter(owner.__contains__, finding.mentions) if key in owner[key].names]

    def _just_named_by(self, finding: StoryKeys) -> list[LiveStory]:
        """The stories of the last frame whose name is one of its lesser memes."""
        owners = ((key, self._owner[key]) for key in filter(self._owner.__contains__, finding.keys))
        previous = finding.since - self._options.frame
        return [story for key, story in owners if key in story.names and story.last == previous]

    def _has_one_cause(self, finding: StoryKeys, story: LiveStory) -> bool:
        """A run of unusual counts may start well before its cause, so a story that began in it counts too."""
        length, lag = self._options.frame, story.since - finding.since
        if finding.symptom == "surge" and story.symptom != "surge":
            is_there = not finding.streams or not set(finding.streams).isdisjoint(story.streams)
            return (
                is_there
                and story.last >= finding.since - length
                and 10 * story.documents >= finding.documents
            )
        if finding.symptom == story.symptom != "error":
            return lag >= -max(length, 3 * _SAME_MOMENT)
        if story.symptom in ("error", "drop"):
            return -_SAME_MOMENT <= lag <= (3 * _SAME_MOMENT if finding.symptom == "drop" else _SAME_MOMENT)
        return False


def _is_up(check: RecoveryCheck, frame: Frame) -> bool:
    holders = occurrences(frame.words.word, frame.words.first, np.array(check.words, np.uint64)).texts
    if len(holders) and check.stream is not None:
        streams = np.array([make_key(name) == check.stream for name in frame.streams])
        holders = holders[streams[frame.stream[holders]]]
    return len(holders) > 0 and bool(frame.copies[holders].sum() >= check.count)
