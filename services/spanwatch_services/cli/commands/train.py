"""`spanwatch train`: a model file from labeled files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import Skipped, progress, reads, refuse
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import MODEL, prepare_output
from spanwatch_services.cli.tokens import choose_tokens
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.settings.groups.knowledge import KnowledgeSettings
from spanwatch_services.settings.groups.model import ModelSettings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal import display
from spanwatch_services.terminal.training_summary import print_training_summary

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions


@with_flags(ModelSettings, KnowledgeSettings)
@reads("training")
def train(
    settings: Settings,
    reading: "ReadOptions",
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MODEL", help="The model file to write.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Labeled files, plain or .gz; - is standard input."),
    ] = None,
) -> None:
    """Learn a model from labeled files, in one pass. With --list or --rule it needs no file.

    Example: spanwatch train orders.jsonl --out orders.model
    """
    from spanwatch import Model
    from spanwatch.formats import read_batches
    from spanwatch_services.model_store.model_files import save_model

    files, resources = files or [], settings.model_resources()
    if not (files or resources.get("lists") or resources.get("rules")):
        raise typer.BadParameter("give labeled files, or --list or --rule", param_hint="FILE...")
    prepare_output(out, MODEL, [*files, *(path for _, path in resources.get("lists", ()))])
    skipped = Skipped(reading)
    with progress(read_batches(files, "training", **reading), files, "Learning") as batches:
        tokens, batches = choose_tokens(batches, settings.tokens)
        model = Model(**settings.model_options() | {"tokens": tokens}, **resources)
        freeze_loaded_objects()
        records = 0
        for batch in batches:
            refused = model.learn_batch(batch.records, warn=False)
            for index, cause in refused:
                refuse(batch, index, cause, reading)
            records += len(batch.records) - len(refused)
    summary = model.summary()
    chosen = settings.tokens is not None
    if files and (reason := _reason_to_refuse(summary, records, skipped.count, chosen)):
        raise SpanwatchError(f"{reason}; {out} was not written")
    save_model(model, out)
    summary = {"model": str(out), **summary, "skipped": skipped.count}
    if sys.stdout.isatty():
        print_training_summary(summary)
    else:
        display.write_json(summary)


def _reason_to_refuse(summary: dict[str, Any], records: int, skipped: int, chosen: bool) -> str | None:
    from spanwatch.labeling.structure.gold_spans import cuts_words

    if skipped > records:
        return f"{skipped:,} of {skipped + records:,} records were bad"
    if not records:
        return "the input holds no labeled record"
    if not any(summary["labels"].values()):
        return "no record has a span, so there is nothing to learn"
    if summary["tokens"] == "words" and cuts_words(summary["moved_edges"], sum(summary["labels"].values())):
        advice = "most spans begin or end inside a word: for proteins, DNA and the like use --tokens chars"
        if not chosen:
            return f"{advice}, or insist with --tokens words"
        display.note(advice)
    return None
