"""What the demo prints: the same lines on a terminal and into a pipe, at a pace that a person can follow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from spanwatch_services.terminal import display

_INDENT = "  "


class Narrator:
    def __init__(self, chapter_seconds: float) -> None:
        self.chapter_seconds = chapter_seconds
        self._console = display.console()
        self._spinner = Spinner("dots")

    def heading(self, title: str, detail: str = "") -> None:
        self._print(Text(), Text(title, "bold"))
        if detail:
            self._print(Text(detail, "dim"))

    def say(self, sentence: str) -> None:
        self._print(Text(), Text(sentence))

    def show(self, *examples: Text) -> None:
        """Input or output, indented under the sentence before it."""
        for example in examples:
            for line in example.wrap(self._console, self._console.width - len(_INDENT)):
                line.rstrip()
                self._print(Text(_INDENT) + line)

    def pause(self, share: float) -> None:
        """Leaves this share of a chapter's time for reading."""
        time.sleep(share * self.chapter_seconds)

    @contextmanager
    def working(self) -> Iterator[None]:
        """On a terminal, keeps a line for `status` under all that is printed."""
        self.status("")
        with Live(self._spinner, console=self._console, transient=True) as live:
            if not self._console.is_terminal:
                live.stop()
            yield

    def status(self, line: str) -> None:
        text = Text(display.harmless(line[:300]), "dim")
        text.truncate(self._console.width - 3, overflow="ellipsis")
        self._spinner.text = text

    def _print(self, *paragraphs: Text) -> None:
        for paragraph in paragraphs:
            for line in paragraph.wrap(self._console, self._console.width):
                line.rstrip()
                self._console.print(line)


class Outcome(NamedTuple):
    """A line of the closing summary."""

    job: str
    seen: str


class Chapter(Protocol):
    """One job. Making it starts its workers."""

    title: str
    route: str  # The workers that its data passes through.

    def run(self, narrator: Narrator) -> Outcome:
        """Raises if a record is lost, or a planted incident is missed."""
