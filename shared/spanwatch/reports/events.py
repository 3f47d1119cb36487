"""The page of `events --html`: a timeline of stories by size, then each one's curves and examples."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from spanwatch.events import Archive, Story
from spanwatch.events.alerts import moment
from spanwatch.events.batch.story import Curve
from spanwatch.events.options import DAY
from spanwatch.reports.page import render

MAX_STORIES = 100
_TICKS = 6
_MAX_BARS = 240
_STRAYS = 0.01  # The share of the documents, at each end, that may be left off the timeline.
_MIN_MARGIN = 24  # Frames drawn on each side of a story.


class _Volume(NamedTuple):
    bars: str  # An SVG path, as in `_Chart`.
    most: int  # Documents a frame.


class _Chart(NamedTuple):
    """In percent of the width and height, from the top left."""

    phrase: str
    bars: str  # An SVG path.
    baseline: str
    band: tuple[float, float]  # The story's left edge and width.
    most: int
    first: datetime
    last: datetime


def stories_page(stories: list[Story], archive: Archive, source: str) -> str:
    """`stories` come from `archive.stories(curves=True)`."""
    frame, frames = archive.options.frame, archive.frames
    shown = sorted(stories, key=size_of, reverse=True)[:MAX_STORIES]
    starts = np.array([start for start, _ in frames], np.int64)
    counts = np.array([len(documents) for _, documents in frames], np.int64)
    start, end = _period(starts, counts, shown, frame)
    largest = max(map(size_of, shown), default=1) or 1
    pattern = "%Y-%m-%d" if frame % DAY == 0 else "%Y-%m-%d %H:%M" + (":%S" if frame % 60 else "")
    return render(
        "events.html",
        source=source,
        documents=int(counts.sum()),
        earlier=int(counts[starts < start].sum()),
        later=int(counts[starts >= end].sum()),
        frames=len(frames),
        warm_up_frames=archive.warm_up_frames,
        total=len(stories),
        stories=[(story, [_chart(curve, story, frame) for curve in story.curves]) for story in shown],
        volume=_volume(starts, counts, start, end, frame),
        ticks=[moment(start + (end - start) * n // _TICKS) for n in range(_TICKS)] if frames else [],
        tick=lambda time: time.strftime("%Y-%m-%d" if end - start >= _TICKS * DAY else "%m-%d %H:%M"),
        size=size_of,
        is_drop=is_drop,
        thickness=lambda story: round(20 + 60 * (size_of(story) / largest) ** 0.5),
        place=lambda time: round(100 * (time.timestamp() - start) / (end - start), 2),
        when=lambda time: time.strftime(pattern),
    )


def is_drop(story: Story) -> bool:
    lead = story.phrases[0]
    return story.kind == "change" or (story.kind == "volume" and lead.documents < lead.expected)


def size_of(story: Story) -> int:
    """Its documents, or for a drop, those that did not come."""
    lead = story.phrases[0]
    return max(round(lead.expected - lead.documents), 0) if is_drop(story) else story.documents


def _period(starts: np.ndarray, counts: np.ndarray, stories: list[Story], frame: int) -> tuple[int, int]:
    """All the stories and nearly all the documents. A few that are far older or newer are left out."""
    if not len(starts):
        return 0, frame
    low, high = starts[counts.cumsum().searchsorted(np.array([_STRAYS, 1 - _STRAYS]) * counts.sum())].tolist()
    margin = (high - low) // 10
    near = starts[(low - margin <= starts) & (starts <= high + margin)]
    onsets, ends = [int(s.onset.timestamp()) for s in stories], [int(s.end.timestamp()) for s in stories]
    return min([int(near[0]), *onsets]), max([int(near[-1]) + frame, *ends])


def _volume(starts: np.ndarray, counts: np.ndarray, start: int, end: int, frame: int) -> _Volume:
    """Each bar is the mean of a whole number of frames."""
    length = -((start - end) // (_MAX_BARS * frame)) * frame
    inside = (start <= starts) & (starts < end)
    means = np.bincount((starts[inside] - start) // length, counts[inside], minlength=1) * frame / length
    width, most = 100 * length / (end - start), max(float(means.max()), 1e-9)
    bars = (
        f"M{number * width:.2f} 100v{-96 * mean / most:.1f}h{width:.3f}V100z"
        for number, mean in enumerate(means.tolist())
        if mean
    )
    return _Volume("".join(bars), round(most))


def _chart(curve: Curve, story: Story, frame: int) -> _Chart:
    onset, end = story.onset.timestamp(), story.end.timestamp()
    margin = max(2 * (end - onset), _MIN_MARGIN * frame)
    points = [
        point
        for point in zip(curve.starts, curve.documents, curve.baseline, strict=True)
        if onset - margin <= point[0] < end + margin
    ]
    first, last = points[0][0], points[-1][0] + frame
    most = max(count for _, count, _ in points)
    across, up = 100 / (last - first), 96 / max(most, *(expected for _, _, expected in points), 1)
    width = frame * across
    bars = [
        f"M{(start - first) * across:.2f} 100v{-count * up:.1f}h{0.85 * width:.3f}V100z"
        for start, count, _ in points
        if count
    ]
    line = [
        f"{(start - first) * across + width / 2:.2f},{100 - expected * up:.1f}"
        for start, _, expected in points
    ]
    band = (round((onset - first) * across, 2), round((end - onset) * across, 2))
    return _Chart(curve.phrase, "".join(bars), " ".join(line), band, most, moment(first), moment(last))
