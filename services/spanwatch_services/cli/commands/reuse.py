"""`spanwatch reuse`: passages that documents share."""

import sys
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_services.cli.documents import deliver, read_documents
from spanwatch_services.cli.inputs import Files, reads
from spanwatch_services.cli.options import with_flags
from spanwatch_services.settings.groups.detection import DetectionSettings
from spanwatch_services.terminal import display
from spanwatch_services.terminal.display import counted

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions

_PASSAGES_ON_TERMINAL = 50


@with_flags("memory", "directory")
@reads("documents")
def reuse(
    settings: DetectionSettings,
    files: Files,
    reading: "ReadOptions",
    min_words: Annotated[int, typer.Option(metavar="N", min=2, help="The shortest passage to report.")] = 12,
    window: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Compare each document only with those this recent."),
    ] = None,
) -> None:
    """Find the long passages that documents share, and who had each first.

    Example: spanwatch reuse articles.jsonl --min-words 30
    """
    from spanwatch.reuse import find_reuse

    documents = list(
        chain.from_iterable(read_documents(files, reading | {"default_time": 0.0}, name_by_line=True))
    )
    passages = find_reuse(
        documents, min_words, window=window, memory=settings.memory, directory=settings.directory
    )
    shown = passages[:_PASSAGES_ON_TERMINAL] if sys.stdout.isatty() else passages
    deliver("passage", ([passage] for passage in shown))
    rest = (
        f"; these are the {len(shown)} most copied, and a pipe gets all" if len(shown) < len(passages) else ""
    )
    display.note(f"{counted(len(passages), 'shared passage')} in {counted(len(documents), 'document')}{rest}")
