"""`spanwatch train`: a model file from labeled files."""

import gc
import json
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import Files, Skipped, check_output, progress, reads, refuse
from spanwatch_services.cli.options import with_flags
from spanwatch_services.settings.model import ModelSettings
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import Batch, ReadOptions
    from spanwatch.records import TrainingRecord

_PROBED_RECORDS = 200


@with_flags(ModelSettings)
@reads("training")
def train(
    settings: ModelSettings,
    files: Files,
    reading: "ReadOptions",
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MODEL", help="The model file to write.")],
) -> None:
    """Learn a model from labeled files, in one pass.

    Example: spanwatch train orders.jsonl --out orders.model
    """
    from spanwatch import Model
    from spanwatch.formats import read_batches
    from spanwatch_services.model_store.model_files import save_model

    check_output(out, files)
    skipped = Skipped(reading)
    with progress(read_batches(files, "training", **reading), files, "Learning") as batches:
        tokens, batches = choose_tokens(batches, settings.tokens)
        model = Model(**settings.model_options() | {"tokens": tokens})
        gc.freeze()
        records = 0
        for batch in batches:
            refused = model.learn_batch(batch.records)
            for index, cause in refused:
                refuse(batch, index, cause, reading)
            records += len(batch.records) - len(refused)
    summary = model.summary()
    if flaw := _flaw(summary, records, skipped.count, chosen=settings.tokens is not None):
        raise SpanwatchError(f"{flaw}; {out} was not written")
    save_model(model, out)
    _show({"model": str(out), **summary, "skipped": skipped.count})


def choose_tokens(batches: Iterable["Batch"], asked: str | None) -> tuple[Any, Iterable["Batch"]]:
    """Unless `tokens` was set, tries words on the first records. Returns `tokens` and all the batches."""
    from spanwatch.labeling.structure.segments import fit_words

    if asked:
        return asked, batches
    batches = iter(batches)
    held: list[Batch] = []
    sample: list[TrainingRecord] = []
    for batch in batches:
        held.append(batch)
        sample += [record for record in batch.records if record.spans and not record.retract]
        if sample or len(held) == 64:
            break
    if fit_words(sample[:_PROBED_RECORDS]):
        return "words", chain(held, batches)
    display.note("most spans begin or end inside a word, so each character is a symbol (--tokens chars)")
    return "chars", chain(held, batches)


def _flaw(summary: dict[str, Any], records: int, skipped: int, chosen: bool) -> str | None:
    from spanwatch.labeling.structure.segments import cuts_words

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


def _show(summary: dict[str, Any]) -> None:
    if not sys.stdout.isatty():
        display.write_output(json.dumps(summary, ensure_ascii=False).encode(errors="replace") + b"\n")
        return
    table = display.table("Label", "Spans", "Running F1")
    for label, spans in sorted(summary["labels"].items(), key=lambda item: -item[1]):
        running = summary["running"]["labels"].get(label)
        table.add_row(
            display.label_name(label), f"{spans:,}", f"{100 * running['f1']:.1f}" if running else ""
        )
    console = display.console()
    console.print(table)
    console.print("\nRunning F1 scores each record just before it is learned.", style="dim")
    if summary["moved_edges"]:
        console.print(f"{summary['moved_edges']:,} span edges were moved out to a token's edge.", style="dim")
    skipped = f", skipped {summary['skipped']:,}" if summary["skipped"] else ""
    learned = display.counted(summary["records"], "record")
    console.print(f"Learned {learned}{skipped} and wrote {display.harmless(summary['model'])}.")
