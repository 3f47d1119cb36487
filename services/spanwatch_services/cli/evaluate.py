"""`spanwatch evaluate`: a model's score on labeled files that it has not learned."""

import json
import sys
from typing import TYPE_CHECKING, Any

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch_services.cli.inputs import (
    Files,
    HtmlFile,
    ModelFile,
    check_output,
    file_names,
    load_snapshot,
    progress,
    reads,
    refuse,
)
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.records import TrainingRecord

_MEASURES = ("precision", "recall", "f1", "overlap")


@reads("training")
def evaluate(model: ModelFile, files: Files, reading: "ReadOptions", html: HtmlFile = None) -> None:
    """Score a model on labeled files: precision, recall, F1 and overlap, for each label.

    Example: spanwatch evaluate orders.model held-out.jsonl --html errors.html
    """
    from spanwatch.formats import read_batches
    from spanwatch.labeling.evaluation import Score

    page = None
    if html:
        from spanwatch.reports.spans import EvaluationPage

        check_output(html, [model, *files])
        page = EvaluationPage(f"{model.name} on {file_names(files)}")
    snapshot, score = load_snapshot(model), Score()
    with progress(read_batches(files, "training", **reading), files, "Scoring") as batches:
        for batch in batches:
            founds = snapshot.label_batch([record.string for record in batch.records])
            for index, (record, found) in enumerate(zip(batch.records, founds, strict=True)):
                if cause := _flaw(record):
                    refuse(batch, index, cause, reading)
                elif not score.add(record.spans, found) and page:
                    page.add_error(batch, index, found)
    if not score.records:
        raise SpanwatchError("the input holds no labeled record")
    summary = score.summary()
    if not summary["true_spans"]:
        display.note(
            "no record has a span to find, so precision, recall and F1 are 0 whatever the model does"
        )
    if html and page:
        from spanwatch.reports.page import write_page

        write_page(html, page.html(summary))
        display.note(f"wrote {html}")
    if sys.stdout.isatty():
        show_score(summary)
    else:
        display.write_output(json.dumps(summary, ensure_ascii=False).encode() + b"\n")


def _flaw(record: "TrainingRecord") -> BadRecord | None:
    if record.retract:
        return BadRecord("retraction", "a retraction says what is not true, so it can't be scored against")
    length = len(record.string)
    for span in record.spans:
        if not 0 <= span.start < span.end <= length:
            message = f"the span {span.start}-{span.end} is empty or outside a string of length {length}"
            return BadRecord("span_out_of_range", message)
    return None


def show_score(summary: dict[str, Any]) -> None:
    def cells(row: dict[str, Any]) -> list[str]:
        return [f"{row['true_spans']:,}", *(f"{100 * row[name]:.1f}" for name in _MEASURES)]

    table = display.table("Label", "Spans", "Precision", "Recall", "F1", "Overlap")
    for label, row in summary["labels"].items():
        table.add_row(display.label_name(label), *cells(row))
    table.add_row("all", *cells(summary), style="bold")
    console = display.console()
    console.print(table)
    console.print(
        f"\n{summary['perfect_records']:,} of {summary['records']:,} records are all right. "
        f"The mean overlap of a record is {100 * summary['mean_overlap']:.1f}."
    )
    for each in summary["confusions"][:5]:
        names = display.label_name(each["true"]), "was taken for", display.label_name(each["found"])
        console.print(*names, "once." if each["spans"] == 1 else f"{each['spans']:,} times.")
