"""`spanwatch events` and `spanwatch reuse`."""

import gc
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import Files, HtmlFile, Skipped, check_output, file_names, progress, reads
from spanwatch_services.terminal import display
from spanwatch_services.terminal.display import counted

if TYPE_CHECKING:
    from spanwatch.events import Scan
    from spanwatch.formats import ReadOptions
    from spanwatch.records import Document

_PASSAGES_ON_TERMINAL = 50
_WRITTEN_AT_ONCE = 1 << 15  # Bytes.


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
    from spanwatch.events import Archive, Options, Scan, spooled_frames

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
    batches = _read(files, reading, name_by_line=retrospective)
    if not (retrospective or html):
        scan = Scan(spooled_frames(batches, options), options)
        _deliver("alert", scan)
        _summarize(scan)
        return
    archive = Archive(chain.from_iterable(batches), options)
    if not retrospective:
        _deliver("alert", archive)
    stories = archive.stories(curves=bool(html))
    if retrospective:
        _deliver("story", ([story.without_curves()] for story in stories))
    _summarize(archive, counted(len(stories), "story", "stories") if retrospective else None)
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
    from spanwatch.reuse import find_reuse

    documents = list(chain.from_iterable(_read(files, reading | {"default_time": 0.0}, name_by_line=True)))
    passages = find_reuse(documents, min_words, window=window, memory=memory, directory=directory)
    shown = passages[:_PASSAGES_ON_TERMINAL] if sys.stdout.isatty() else passages
    _deliver("passage", ([passage] for passage in shown))
    rest = (
        f"; these are the {len(shown)} most copied, and a pipe gets all" if len(shown) < len(passages) else ""
    )
    display.note(f"{counted(len(passages), 'shared passage')} in {counted(len(documents), 'document')}{rest}")


def _read(files: list[str], reading: "ReadOptions", name_by_line: bool) -> Iterator[Sequence["Document"]]:
    """The documents, in batches. With `name_by_line`, one that has no id gets FILE:LINE."""
    from spanwatch.formats import read_batches

    gc.freeze()  # Else each collection walks all that numba has imported.
    skipped, documents = Skipped(reading), 0
    with progress(read_batches(files, "documents", **reading), files, "Reading") as batches:
        for batch in batches:
            for line, document in zip(batch.lines, batch.records, strict=True) if name_by_line else ():
                if document.id is None:
                    document.id = f"{batch.file}:{line}"
            documents += len(batch.records)
            yield batch.records
    if skipped.count and not documents:
        raise SpanwatchError(f"no document is left after skipping {counted(skipped.count, 'bad record')}")


def _deliver(kind: str, batches: Iterable[list[Any]]) -> None:
    import msgspec

    if not sys.stdout.isatty():
        waiting = bytearray()
        try:
            for lines in map(msgspec.json.Encoder().encode_lines, batches):
                waiting += lines
                if len(waiting) > _WRITTEN_AT_ONCE:
                    full, waiting = waiting, bytearray()
                    display.write_output(bytes(full))
        finally:  # What came before a refusal is still given.
            display.write_output(bytes(waiting))
        return
    from spanwatch_services.terminal.event_display import VIEWS

    console = display.console()
    for result in chain.from_iterable(batches):
        console.print(VIEWS[kind](msgspec.to_builtins(result)), soft_wrap=True)


def _summarize(scan: "Scan", outcome: str | None = None) -> None:
    from spanwatch.events.baselines.history import WARM_UP_FRAMES

    frames = scan.closed_frames
    summary = f"{counted(scan.documents, 'document')} in {counted(frames, 'frame')}"
    outcome = outcome or f"{counted(scan.alerts, 'alert')} of {counted(scan.new_stories, 'story', 'stories')}"
    if not 0 < frames == scan.warm_up_frames:
        display.note(f"{summary} ({scan.warm_up_frames:,} to warm up): {outcome}")
    elif frames <= WARM_UP_FRAMES:
        display.note(f"{summary}, too few to finish warming up, so nothing was tested; try a shorter --frame")
    else:
        display.note(
            f"{summary}, but no stream finished warming up, so nothing was tested; if the documents are "
            "weeks apart, try a longer --frame, and if each stream has few, leave out --stream-field"
        )
    if scan.untested_documents:
        untested = counted(scan.untested_documents, "document")
        display.note(f"{untested} could raise no alert, coming from a stream that was still warming up")
