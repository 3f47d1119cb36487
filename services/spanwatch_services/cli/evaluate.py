"""`spanwatch evaluate`: a model's score on labeled files that it has not learned."""

import json
import sys
from typing import TYPE_CHECKING

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch_services.cli.inputs import (
    Files,
    ModelFile,
    file_names,
    load_snapshot,
    progress,
    reads,
    refuse,
)
from spanwatch_services.cli.outputs import PAGE, HtmlFile, prepare_output
from spanwatch_services.terminal import display
from spanwatch_services.terminal.score import print_score

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.records import TrainingRecord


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

        prepare_output(html, PAGE, [model, *files])
        page = EvaluationPage(f"{model.name} on {file_names(files)}")
    snapshot, score = load_snapshot(model), Score()
    with progress(read_batches(files, "training", **reading), files, "Scoring") as batches:
        for batch in batches:
            founds = snapshot.label_batch([record.string for record in batch.records])
            for index, (record, found) in enumerate(zip(batch.records, founds, strict=True)):
                if cause := _why_unscorable(record):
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
        print_score(summary)
    else:
        display.write_output(json.dumps(summary, ensure_ascii=False).encode() + b"\n")


def _why_unscorable(record: "TrainingRecord") -> BadRecord | None:
    if record.retract:
        return BadRecord("retraction", "a retraction says what is not true, so it can't be scored against")
    length = len(record.string)
    for span in record.spans:
        if not 0 <= span.start < span.end <= length:
            message = f"the span {span.start}-{span.end} is empty or outside a string of length {length}"
            return BadRecord("span_out_of_range", message)
    return None
