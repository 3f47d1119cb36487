"""`spanwatch events` and `spanwatch reuse`."""

import gc
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli import display
from spanwatch_services.cli.inputs import Files, HtmlFile, Skipped, check_output, file_names, progress, reads

if TYPE_CHECKING:
    from spanwatch.events import Archive
    from spanwatch.formats import ReadOptions
    from spanwatch.records import Document

_PASSAGES_ON_TERMINAL = 50


def _tuning(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Tuning")


Memory = Annotated[str, _tuning("SIZE", "The most that the suffix trees may hold.")]
Directory = Annotated[Path | None, _tuning("FOLDER", "Keep the suffix trees in files here, not in memory.")]


@reads("documents")
def events(
    files: Files,
    reading: "ReadOptions",
    frame: Annotated[
        str, typer.Option(metavar="DURATION", help="How often to test: 30s, 5m, 3h, 1d.")
    ] = "5m",
    retrospective: Annotated[
        bool, typer.Option("--retrospective", help="One entry for each story, with its onset, peak and end.")
    ] = False,
    mute: Annotated[
        list[str] | None, typer.Option(metavar="PHRASE", help="Raise no alert about this; repeatable.")
    ] = None,
    redact: Annotated[
        bool, typer.Option("--redact", help="Give examples by id, without their text.")
    ] = False,
    html: HtmlFile = None,
    half_life: Annotated[
        str | None, _tuning("DURATION", "Of the baseline. By default 30 frames, and at least a day.")
    ] = None,
    history: Annotated[
        str | None,
        _tuning("DURATION", "Forget all that is older. By default 12 half-lives, and at least 30 days."),
    ] = None,
    false_alerts: Annotated[
        float | None,
        _tuning("CHANCE", "Of a false alert in a frame. By default one in ten days, at most 0.01."),
    ] = None,
    memory: Memory = "4GB",
    directory: Directory = None,
    max_streams: Annotated[int, _tuning("N", "Refuse input with more streams.")] = 1000,
    max_frame_documents: Annotated[int, _tuning("N", "Refuse a frame with more documents.")] = 1_000_000,
) -> None:
    """Find phrases that many documents suddenly start or stop saying, each from the past alone.

    Example: spanwatch events tickets.csv --frame 1h --text-field subject --time-field created
    """
    from spanwatch.events import Archive, Options

    options = Options(
        frame,
        half_life=half_life,
        history=history,
        false_alerts=false_alerts,
        memory=memory,
        directory=directory,
        mute=mute or (),
        redact=redact,
        max_streams=max_streams,
        max_frame_documents=max_frame_documents,
    )
    if html:
        check_output(html, files)
    archive = Archive(_read(files, reading, name_by_line=retrospective), options)
    if retrospective:
        stories = archive.stories(curves=bool(html))
        _deliver("story", (story.without_curves() for story in stories))
        outcome = _count(len(stories), "story", "stories")
    else:
        _deliver("alert", archive.alerts())
        statuses = [sighting.alert.status for sighting in archive.sightings]
        outcome = f"{_count(len(statuses), 'alert')} of {_count(statuses.count('new'), 'story', 'stories')}"
        stories = archive.stories(curves=True) if html else []
    _summarize(archive, outcome)
    if html:
        from spanwatch.reports.events import stories_page
        from spanwatch.reports.page import write_page

        write_page(html, stories_page(stories, archive, file_names(files)))
        display.note(f"wrote {html}")


@reads("documents")
def reuse(
    files: Files,
    reading: "ReadOptions",
    min_words: Annotated[int, typer.Option(metavar="N", min=2, help="The shortest passage to report.")] = 12,
    window: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Compare each document only with those this recent."),
    ] = None,
    memory: Memory = "4GB",
    directory: Directory = None,
) -> None:
    """Find the long passages that documents share, and who had each first.

    Example: spanwatch reuse articles.jsonl --min-words 30
    """
    from spanwatch.events import find_reuse

    documents = _read(files, reading | {"default_time": 0.0}, name_by_line=True)
    passages = find_reuse(documents, min_words, window=window, memory=memory, directory=directory)
    shown = passages[:_PASSAGES_ON_TERMINAL] if sys.stdout.isatty() else passages
    _deliver("passage", shown)
    rest = (
        f"; these are the {len(shown)} most copied, and a pipe gets all" if len(shown) < len(passages) else ""
    )
    display.note(f"{_count(len(passages), 'shared passage')} in {_count(len(documents), 'document')}{rest}")


def _read(files: list[str], reading: "ReadOptions", name_by_line: bool) -> list["Document"]:
    """All the documents. With `name_by_line`, one that has no id gets FILE:LINE."""
    from spanwatch.formats import read_batches

    gc.freeze()  # Else each collection walks all that numba has imported.
    documents: list[Document] = []
    skipped = Skipped(reading)
    with progress(read_batches(files, "documents", **reading), files, "Reading") as batches:
        for batch in batches:
            documents += batch.records
            for line, document in zip(batch.lines, batch.records, strict=True) if name_by_line else ():
                if document.id is None:
                    document.id = f"{batch.file}:{line}"
    if skipped.count and not documents:
        raise SpanwatchError(f"no document is left after skipping {_count(skipped.count, 'bad record')}")
    gc.freeze()
    return documents


def _deliver(kind: str, results: Iterable[Any]) -> None:
    import msgspec

    if not sys.stdout.isatty():
        for result in results:
            display.write_output(msgspec.json.encode(result) + b"\n")
        return
    from spanwatch_services.cli.event_display import VIEWS

    console = display.console()
    for result in results:
        console.print(VIEWS[kind](msgspec.to_builtins(result)), soft_wrap=True)


def _summarize(archive: "Archive", outcome: str) -> None:
    from spanwatch.events.generation import WARM_UP_FRAMES

    frames, documents = len(archive.frames), sum(len(documents) for _, documents in archive.frames)
    summary = f"{_count(documents, 'document')} in {_count(frames, 'frame')}"
    if not 0 < frames == archive.warm_up_frames:
        display.note(f"{summary} ({archive.warm_up_frames:,} to warm up): {outcome}")
    elif frames <= WARM_UP_FRAMES:
        display.note(f"{summary}, too few to finish warming up, so nothing was tested; try a shorter --frame")
    else:
        display.note(
            f"{summary}, but no stream finished warming up, so nothing was tested; if the documents are "
            "weeks apart, try a longer --frame, and if each stream has few, leave out --stream-field"
        )
    if archive.untested_documents:
        untested = _count(archive.untested_documents, "document")
        display.note(f"{untested} could raise no alert, coming from a stream that was still warming up")


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
