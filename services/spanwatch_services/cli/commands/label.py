"""`spanwatch label`: labeled records from files, in input order."""

import sys
from typing import TYPE_CHECKING, Any

from spanwatch_services.cli.inputs import (
    Files,
    ModelFile,
    file_names,
    load_snapshot,
    progress,
    reads,
)
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import PAGE, HtmlFile, prepare_output, save_page
from spanwatch_services.cli.threads import map_in_order
from spanwatch_services.settings.groups.labeling import LabelingSettings
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import FileBatch, ReadOptions


@with_flags(LabelingSettings)
@reads("unlabeled")
def label(
    settings: LabelingSettings,
    model: ModelFile,
    files: Files,
    reading: "ReadOptions",
    html: HtmlFile = None,
) -> None:
    """Mark the spans in each record: JSON Lines into a pipe, colored text on a terminal.

    Example: spanwatch label orders.model messages.txt > labeled.jsonl
    """
    from spanwatch.formats import read_batches

    confidence, fields = settings.confidence, settings.fields
    page = None
    if html:
        from spanwatch.reports.spans import LabelPage

        prepare_output(html, PAGE, [model, *files])
        page = LabelPage(f"{file_names(files)} · labeled by {model.name}")
    snapshot = load_snapshot(model)
    on_terminal = sys.stdout.isatty()

    def work(batch: "FileBatch") -> Any:
        return snapshot.label_records(batch.records, confidence=confidence, fields=fields)

    def deliver(batch: "FileBatch", labeled: Any) -> None:
        if page:
            page.add(batch, labeled, confidence)
        if not on_terminal:
            display.write_output(labeled.lines)
        elif not page:
            _show(batch, list(labeled), fields)

    reading["adds_fields"], reading["packed"] = fields, True
    batches = read_batches(files, "unlabeled", **reading)
    with progress(batches, files, "Labeling", shown=bool(page) or not on_terminal) as watched:
        map_in_order(work, watched, deliver)
    if html and page:
        save_page(html, page.html())


def _show(batch: "FileBatch", lines: list[bytes], with_template: bool) -> None:
    import msgspec

    console = display.console()
    for record, line in zip(batch.records, lines, strict=True):
        members = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
        console.print(
            display.colored_spans(record.string, msgspec.json.decode(members["spans"])), soft_wrap=True
        )
        if with_template:
            template = display.colored_spans(msgspec.json.decode(members["template"]), [])
            console.print(" ", template, style="dim", soft_wrap=True)
