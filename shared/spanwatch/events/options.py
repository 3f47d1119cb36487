"""What can be set on a detector, and what follows from it."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from spanwatch.errors import SpanwatchError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400
MAX_LATENESS = DAY  # A document may be counted in a frame that starts this long after its time.
MAX_STREAM_NAME = 200  # Characters.

_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_BYTES = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_MIN_MEMORY, _MAX_MEMORY = 1 << 20, 64 << 30  # Beyond that, positions would not fit in 32 bits.


def parse_duration(value: str | float | timedelta) -> int:
    """Whole seconds, from a number of them, a timedelta, or a text such as "90s", "5m", "3h" or "1d"."""
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]|min)", value.strip())
        seconds = round(float(match[1]) * _SECONDS[match[2][0]], 6) if match else 0.0
    else:
        seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not 1 <= seconds <= 36600 * DAY or seconds % 1:
        raise SpanwatchError(f"{value!r} is not a duration of whole seconds; write it as 30s, 5m, 3h or 1d")
    return int(seconds)


def parse_size(value: str | int) -> int:
    """Bytes, from a number of them or a text such as "512MB" or "2GiB". Units are powers of 1024."""
    if isinstance(value, int):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", value.strip().lower())
    if not match:
        raise SpanwatchError(f"{value!r} is not a size; write it as 512MB or 2GB")
    return int(float(match[1]) * _BYTES.get(match[2], 1))


def parse_memory(value: str | int) -> int:
    if not _MIN_MEMORY <= (size := parse_size(value)) <= _MAX_MEMORY:
        raise SpanwatchError("memory must be between 1MB and 64GB")
    return size


@dataclass(frozen=True, init=False)
class Options:
    """Durations are in seconds and sizes in bytes; the constructor also takes "5m" and "2GB".

    `half_life`, `history` and `false_alerts` default to values that suit the frame.
    """

    frame: int
    half_life: int  # Of the long average. Empty frames don't count toward it.
    history: int  # No tree reaches further back, so no restart does.
    false_alerts: float  # The chance that a frame in which nothing happens raises an alert.
    memory: int
    directory: Path | None  # Keep the trees' arrays in files here.
    mute: tuple[str, ...]
    redact: bool  # Leave text out of examples.
    max_streams: int
    max_frame_documents: int

    def __init__(
        self,
        frame: str | float | timedelta = "5m",
        *,
        half_life: str | float | timedelta | None = None,
        history: str | float | timedelta | None = None,
        false_alerts: float | None = None,
        memory: str | int = "4GB",
        directory: str | Path | None = None,
        mute: str | list[str] | tuple[str, ...] = (),
        redact: bool = False,
        max_streams: int = 1000,
        max_frame_documents: int = 1_000_000,
    ) -> None:
        frame = parse_duration(frame)
        half_life = max(30 * frame, DAY) if half_life is None else parse_duration(half_life)
        vars(self).update(
            frame=frame,
            half_life=half_life,
            history=max(12 * half_life, 30 * DAY) if history is None else parse_duration(history),
            false_alerts=min(0.01, frame / (10 * DAY)) if false_alerts is None else false_alerts,
            memory=parse_memory(memory),
            directory=None if directory is None else Path(directory),
            mute=(mute,) if isinstance(mute, str) else tuple(mute),
            redact=redact,
            max_streams=max_streams,
            max_frame_documents=max_frame_documents,
        )
        for holds, rule in (
            (self.half_life >= 4 * frame, "half_life must be at least 4 frames"),
            (self.history >= 16 * frame, "history must be at least 16 frames"),
            (0 < self.false_alerts < 1, "false_alerts must be between 0 and 1"),
            (
                min(max_streams, max_frame_documents) >= 1,
                "max_streams and max_frame_documents must be positive",
            ),
        ):
            if not holds:
                raise SpanwatchError(rule)

    def frame_start(self, time: float) -> int:
        """The start of the frame that holds this time. Frames are aligned to the epoch."""
        return int(time // self.frame) * self.frame

    @cached_property
    def long_frames(self) -> float:
        """The long half-life."""
        return self.half_life / self.frame

    @cached_property
    def short_frames(self) -> float:
        """The short half-life."""
        return min(max(2, 3 * HOUR / self.frame), self.long_frames / 4)

    @cached_property
    def gradual_share(self) -> float:
        """The gradual test's share of `false_alerts`. Long frames show most rises by themselves."""
        return 0.5 if self.frame < 3 * HOUR else 0.1

    @cached_property
    def effective_count_scale(self) -> float:
        """The gradual test multiplies its decayed counts by this.

        A decayed sum over many short frames varies about half as much as a plain count of its size.
        """
        return 1.5 if self.frame < 3 * HOUR else 1.0

    @cached_property
    def story_gap(self) -> int:
        """A story that has raised no alert for this long is over."""
        return max(3 * self.frame, DAY)

    @cached_property
    def recovery_time(self) -> int:
        """A story is over sooner if all has been normal for this long."""
        return max(3 * self.frame, min(30 * self.frame, HOUR))

    @cached_property
    def gradual_frames(self) -> int:
        """A gradual rise is counted over so many frames: two short half-lives."""
        return math.ceil(2 * self.short_frames)

    @cached_property
    def max_frame_bytes(self) -> int:
        """The most that one frame may add to a tree."""
        return self.memory // 4
