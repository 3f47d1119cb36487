"""`spanwatch evaluate` and `cross-validate`: a model's score on records that it has not learned."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import PAGE, HtmlFile, prepare_output, save_page
from spanwatch_services.cli.tokens import choose_tokens
from spanwatch_services.settings.groups.knowledge import KnowledgeSettings
from spanwatch_services.settings.groups.model import ModelSettings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal import display
from spanwatch_services.terminal.score import print_score

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.reports.spans import EvaluationPage


@reads("training")
def evaluate(model: ModelFile, files: Files, reading: "ReadOptions", html: HtmlFile = None) -> None:
    """Score a model on labeled files: precision, recall, F1 and overlap, for each label.

    Example: spanwatch evaluate orders.model held-out.jsonl --html errors.html
    """
    from spanwatch.formats import read_batches
    from spanwatch.labeling.evaluation import Score
    from spanwatch.labeling.validation import why_unscorable

    page = _page(html, [model, *files], f"{model.name} on {file_names(files)}")
    snapshot, score = load_snapshot(model), Score()
    with progress(read_batches(files, "training", **reading), files, "Scoring") as batches:
        for batch in batches:
            founds = snapshot.label_batch([record.string for record in batch.records])
            for index, (record, found) in enumerate(zip(batch.records, founds, strict=True)):
                if cause := why_unscorable(record):
                    refuse(batch, index, cause, reading)
                elif not score.add(record.spans, found) and page:
                    page.add_error(batch, index, found)
    _report(score.summary(), page, html)


@with_flags(ModelSettings, KnowledgeSettings)
@reads("training")
def cross_validate(
    settings: Settings,
    files: Files,
    reading: "ReadOptions",
    folds: Annotated[
        int, typer.Option(min=2, metavar="N", help="Into how many parts to split the records.")
    ] = 5,
    html: HtmlFile = None,
) -> None:
    """Score what `train` would learn, with no held-out file: each fold by a model of the others.

    Example: spanwatch cross-validate orders.jsonl --folds 10 --html errors.html
    """
    from spanwatch import Model
    from spanwatch.formats import read_batches
    from spanwatch.labeling.validation import FoldScores, held_out_spans, why_unscorable

    page = _page(html, files, f"{file_names(files)} in {folds} folds")
    tokens, batches = choose_tokens(read_batches(files, "training", **reading), settings.tokens)
    places = []
    for batch in batches:
        for index, record in enumerate(batch.records):
            if cause := why_unscorable(record):
                refuse(batch, index, cause, reading)
            else:
                places.append((batch, index))
    records, scores = [batch.records[index] for batch, index in places], FoldScores()
    options = settings.model_options() | {"tokens": tokens}
    annotators = Model(**options, **settings.model_resources()).annotators  # Read once for all folds.
    new_model = partial(Model, **options, annotators=list(annotators.values()))
    for fold, at, found in held_out_spans(records, new_model, folds) if records else ():
        if isinstance(found, BadRecord):
            refuse(*places[at], found, reading)
        elif not scores.add(fold, records[at].spans, found) and page:
            page.add_error(*places[at], found)
    _report(scores.summary(), page, html)


def _page(html: Path | None, inputs: list[Any], title: str) -> "EvaluationPage | None":
    if html is None:
        return None
    from spanwatch.reports.spans import EvaluationPage

    prepare_output(html, PAGE, inputs)
    return EvaluationPage(title)


def _report(summary: dict[str, Any], page: "EvaluationPage | None", html: Path | None) -> None:
    if not summary["records"]:
        raise SpanwatchError("the input holds no labeled record")
    if not summary["true_spans"]:
        display.note(
            "no record has a span to find, so precision, recall and F1 are 0 whatever the model does"
        )
    if html and page:
        save_page(html, page.html(summary))
    if sys.stdout.isatty():
        print_score(summary)
    else:
        display.write_json(summary)
