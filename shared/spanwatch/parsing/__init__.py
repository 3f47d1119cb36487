"""From a message or a row to a checked record. `Fields` says where it keeps each part."""

import msgspec

from spanwatch.parsing.time_zones import default_zone
from spanwatch.parsing.times import check_time_format


class Fields(msgspec.Struct, frozen=True):
    """Where a record keeps its parts. A dotted name reaches into nested objects.

    With `raw`, the whole message is the text. Training records are JSON in any case.
    """

    text: str = "text"
    id: str = "id"
    time: str = "time"
    stream: str = "stream"
    raw: bool = False
    time_format: str | None = None
    author: str = "author"
    level: str = "level"
    watch: tuple[str, ...] = ()  # Further fields of a document, whose values the detector watches.
    timezone: str | None = None  # Of times that name none. By default UTC.

    @property
    def input_text(self) -> str:
        """The field with the text of an unlabeled record or a document."""
        return "text" if self.raw else self.text

    def __post_init__(self) -> None:
        if self.time_format:
            check_time_format(self.time_format)
        if self.timezone:
            default_zone(self.timezone)


STANDARD = Fields()
