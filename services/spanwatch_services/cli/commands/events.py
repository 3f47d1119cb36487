"""`spanwatch events`: alerts from files of documents."""

from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_services.cli.documents import deliver, read_documents
from spanwatch_services.cli.inputs import Files, file_names, reads
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import PAGE, HtmlFile, prepare_output, save_page
from spanwatch_services.settings.groups.detection import DetectionSettings
from spanwatch_services.settings.groups.privacy import PrivacySettings
from spanwatch_services.terminal import display
from spanwatch_services.terminal.display import counted

if TYPE_CHECKING:
    from spanwatch.events import Scan
    from spanwatch.formats import ReadOptions


@with_flags(DetectionSettings, PrivacySettings)
@reads("documents")
def events(
    settings: DetectionSettings,
    files: Files,
    reading: "ReadOptions",
    retrospective: Annotated[
        bool, typer.Option("--retrospective", help="One entry for each story, with its onset, peak and end.")
    ] = False,
    html: HtmlFile = None,
) -> None:
    """Raise alerts on phrases, values and volumes that surge, stop, shift or are new, from the past alone.

    Example: spanwatch events tickets.csv --frame 1h --title-field subject --text-field body
    """
    from spanwatch.events import Archive, Scan, spooled_frames

    options = settings.detector_options()
    if html:
        prepare_output(html, PAGE, files)
    batches = read_documents(files, reading, name_by_line=retrospective)
    if not (retrospective or html):
        scan = Scan(spooled_frames(batches, options), options)
        deliver("alert", scan)
        _summarize(scan)
        return
    archive = Archive(chain.from_iterable(batches), options)
    if not retrospective:
        deliver("alert", archive)
    stories = archive.stories(curves=bool(html))
    if retrospective:
        deliver("story", ([story.without_curves()] for story in stories))
    _summarize(archive, counted(len(stories), "story", "stories") if retrospective else None)
    if html:
        from spanwatch.reports.events import stories_page

        save_page(html, stories_page(stories, archive, file_names(files)))


def _summarize(scan: "Scan", outcome: str | None = None) -> None:
    from spanwatch.events.baselines.volumes import WARM_UP_FRAMES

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
        display.note(f"{untested} came while their stream was warming up, so no surge was looked for in them")
