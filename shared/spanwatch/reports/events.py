"""The page of `events --html`: a timeline of stories, then each one's curves and examples."""

from datetime import datetime
from typing import NamedTuple

from spanwatch.events import Archive, Story
from spanwatch.events.alerts import moment
from spanwatch.events.batch.story import Curve
from spanwatch.events.options import DAY
from spanwatch.reports.page import render

MAX_STORIES = 100
_TICKS = 6
_MIN_MARGIN = 24  # Frames drawn on each side of a story.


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
    start, end = (frames[0][0], frames[-1][0] + frame) if frames else (0, frame)
    shown = sorted(
        sorted(stories, key=lambda story: story.log10_p)[:MAX_STORIES], key=lambda story: story.onset
    )
    pattern = "%Y-%m-%d" if frame % DAY == 0 else "%Y-%m-%d %H:%M" + ":%S" * (frame % 60 > 0)
    return render(
        "events.html",
        source=source,
        documents=sum(len(documents) for _, documents in frames),
        frames=len(frames),
        warm_up_frames=archive.warm_up_frames,
        total=len(stories),
        stories=[(story, [_chart(curve, story, frame) for curve in story.curves]) for story in shown],
        ticks=[moment(start + (end - start) * n // _TICKS) for n in range(_TICKS)] if frames else [],
        place=lambda time: round(100 * (time.timestamp() - start) / (end - start), 2),
        when=lambda time: time.strftime(pattern),
    )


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
