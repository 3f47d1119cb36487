"""Where the parts of a line are. All offsets are into the line's shape."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Range(NamedTuple):
    start: int
    end: int


class Value(NamedTuple):
    """What becomes a span."""

    start: int
    end: int
    label: str
    type: str


@dataclass(slots=True)
class Layout:
    message: Range
    time: Range | None = None
    level: str = ""
    stream: Range | None = None
    values: list[Value] = field(default_factory=list)  # Those outside the message.
    is_escaped: bool = False  # Whether the message is the inside of a JSON string.
    stand_in: str = ""  # The shape that takes the place of the message, if all of the line is fields.
