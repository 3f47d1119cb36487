"""`spanwatch label`: labeled records from files, in input order."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from spanwatch_services.cli.inputs import (
    Files,
    ModelFile,
    file_names,
    load_snapshot,
    progress,
    reads,
)
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import PAGE, HtmlFile, prepare_output
from spanwatch_services.settings.groups.labeling import LabelingSettings
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import FileBatch, ReadOptions

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        from spanwatch.reports.page import write_page

        write_page(html, page.html())
        display.note(f"wrote {html}")


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], deliver: Callable[[Item, Result], None]
) -> None:
    """Works on all cores, with a few items in hand. Each result is delivered even while the input waits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pending: deque[Future[None]] = deque()

    def finish(item: Item, result: Future[Result], previous: Future[None] | None) -> None:
        if previous:
            previous.result()  # After a failure, nothing more is delivered.
        deliver(item, result.result())

    with ThreadPoolExecutor(cores) as workers, ThreadPoolExecutor(1) as writer:
        for item in items:
            previous = pending[-1] if pending else None
            pending.append(writer.submit(finish, item, workers.submit(work, item), previous))
            while pending and (len(pending) > cores + 1 or pending[0].done()):
                pending.popleft().result()
        for delivery in pending:
            delivery.result()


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
