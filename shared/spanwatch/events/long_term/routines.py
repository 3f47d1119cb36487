"""Surges that have come before at this time of day or week, and how large they were."""

from statistics import median
from typing import NamedTuple

import msgspec

from spanwatch.events.options import DAY, HOUR, MINUTE, WEEK, Options

MEMORY = 5 * WEEK + DAY
MAX_KEYS = 20_000
_HABIT = 8  # So many episodes in two weeks are a routine at any time.
_MAX_EPISODES = 64  # Of one key.


class Size(NamedTuple):
    frame: float  # Its count in one frame.
    short: float  # Over the last few hours, which shows a thin routine better.

    def exceeds(self, usual: "Size") -> bool:
        """Whether it is far more than a routine of the usual size, and by more than chance."""
        return _is_far_more(self.frame, usual.frame) or _is_far_more(self.short, usual.short)


def _is_far_more(now: float, past: float) -> bool:
    return bool(now >= 2.5 * past and now**0.5 - past**0.5 >= 1.75)


class Episode(msgspec.Struct, array_like=True, gc=False):
    """A run of frames in which something was up, and its peak."""

    first: int
    last: int
    count: float
    short: float


class Routines:
    """A key stands for a word, a whole text, a value, or the volume of a stream."""

    def __init__(self, options: Options, episodes: dict[int, list[Episode]]) -> None:
        self.episodes = episodes  # Each key's oldest first, and the key seen least recently first.
        frame = self._frame = options.frame
        self._pause = max(2 * frame, min(30 * frame, 30 * MINUTE))  # A longer one ends an episode.
        # Each period, and how early or late a routine may be. An hour allows for summer time.
        tolerances = {DAY: min(HOUR + frame, 3 * HOUR), WEEK: 4 * HOUR}
        self._periods = [(period, margin) for period, margin in tolerances.items() if period >= 4 * frame]

    def observe(self, key: int, now: int, size: Size) -> Size | None:
        """`note`, and its usual size if it is a routine that is due now."""
        earlier = self.note(key, now, size)[:-1]
        return self._usual_size(earlier, now) if len(earlier) >= 2 else None

    def is_scheduled(self, key: int, now: int) -> bool:
        """Note that it has come. Returns whether most of its last few episodes came at this time too."""
        earlier = self.note(key, now, Size(1, 1))[-5:-1]
        return any(_size_if_due(earlier, now, period, margin, needed=3) for period, margin in self._periods)

    def note(self, key: int, now: int, size: Size) -> list[Episode]:
        """Note that it is up in this frame. Returns its episodes, of which the last is the present one."""
        count, short = float(size.frame), float(size.short)
        episodes = self.episodes[key] = self.episodes.pop(key, [])
        if episodes and now - (last := episodes[-1]).last <= self._pause:
            last.last, last.count, last.short = now, max(last.count, count), max(last.short, short)
        else:
            episodes.append(Episode(now, now, count, short))
            while len(episodes) > _MAX_EPISODES or episodes[0].last < now - MEMORY:
                del episodes[0]
        return episodes

    def explains(self, key: int, now: int, size: Size) -> bool:
        """`observe`, and whether it is a routine of no more than its usual size."""
        usual = self.observe(key, now, size)
        return usual is not None and not size.exceeds(usual)

    def expire(self, now: int) -> None:
        while self.episodes:
            key = next(iter(self.episodes))
            if len(self.episodes) <= MAX_KEYS and self.episodes[key][-1].last >= now - MEMORY:
                break
            del self.episodes[key]

    def _usual_size(self, earlier: list[Episode], now: int) -> Size | None:
        for period, margin in self._periods:
            if size := _size_if_due(earlier, now, period, margin, needed=2):
                return size
        if len(earlier) >= _HABIT and earlier[-_HABIT].last >= now - 2 * WEEK:  # It always comes in bursts.
            return _median_size([[episode] for episode in earlier[-2 * _HABIT :]])
        period = earlier[-1].first - earlier[-2].first  # Any other period takes one more episode to believe.
        if len(earlier) >= 3 and period >= 4 * self._frame:
            margin = min(max(period // 12, self._frame), HOUR + self._frame)
            return _size_if_due(earlier[-3:], now, period, margin, needed=3)
        return None


def _size_if_due(earlier: list[Episode], now: int, period: int, margin: int, needed: int) -> Size | None:
    """It is due if it came at this point of enough periods: in half of them, or in half of its episodes."""
    hits: dict[int, list[Episode]] = {}  # By how many periods ago.
    for episode in earlier:
        ago = (now - episode.first + margin) // period
        if ago and now - ago * period <= episode.last + margin and episode.last - episode.first < period:
            hits.setdefault(ago, []).append(episode)
    if len(hits) < needed or (2 * len(hits) < max(hits) and 2 * sum(map(len, hits.values())) < len(earlier)):
        return None
    return _median_size([hits[ago] for ago in sorted(hits)[:5]])


def _median_size(occasions: list[list[Episode]]) -> Size:
    return Size(
        median(max(episode.count for episode in episodes) for episodes in occasions),
        median(max(episode.short for episode in episodes) for episodes in occasions),
    )
