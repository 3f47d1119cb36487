"""What a teaching session works on."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from spanwatch.labeling import Snapshot
from spanwatch_services.teaching.curves import Point
from spanwatch_services.teaching.examples import Example, Record


class TeachingSource(Protocol):
    """Records to teach, the examples made of them, and the model that learns those. Keys are `key_of`'s."""

    reads: str  # The file's or topic's name, for the page.
    writes: str

    @property
    def records(self) -> Mapping[str, Record]:
        """Replaced, and never changed, when there are new ones."""

    @property
    def examples(self) -> Mapping[str, Example]:
        """The oldest first."""

    def refresh(self) -> None:
        """Take in what others have written."""

    def snapshot(self) -> Snapshot | None: ...

    def save(self, key: str, example: Example | None) -> None:
        """Add, replace or (with None) remove an example. It is durable when this returns."""

    def curve(self, examples: Sequence[Example]) -> list[Point]:
        """It may be slow, so it must be safe to run beside the other methods."""
