"""`spanwatch mask`: records from files, with personal data and secrets replaced."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_services.cli.inputs import Files, load_snapshot, progress, reads, refuse
from spanwatch_services.cli.options import with_flags
from spanwatch_services.settings.groups.masking import MaskingSettings
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import FileBatch, ReadOptions
    from spanwatch.masking import Masker


@with_flags(MaskingSettings)
@reads("unlabeled")
def mask(
    settings: MaskingSettings,
    files: Files,
    reading: "ReadOptions",
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Also mask all that this model labels.")
    ] = None,
    text_only: Annotated[
        bool, typer.Option("--text-only", help="Write each record's text alone, so that a log stays a log.")
    ] = False,
) -> None:
    """Replace personal data and secrets in every field: JSON Lines into a pipe, colored text on a terminal.

    Example: spanwatch mask tickets.jsonl --mask-key-file mask.key > masked.jsonl
    """
    from spanwatch.formats import BadLine, read_batches
    from spanwatch.formats.tabular.columns import MissingColumn

    masker = settings.masker(load_snapshot(model) if model else None)
    on_terminal = sys.stdout.isatty()
    reading["needs_text"] = text_only or masker.needs_text(reading["fields"])
    batches = read_batches(files, "unlabeled", **reading)
    try:
        with progress(batches, files, "Masking", shown=not on_terminal) as watched:
            for batch in watched:
                _write_masked(masker, batch, reading, on_terminal, text_only)
    except BadLine as error:
        if isinstance(error.cause, MissingColumn):
            raise BadLine(error.file, error.line, error.cause.without_cells) from None
        raise
    for name in sorted(masker.fields - masker.fields_seen):
        display.note(
            f"no record has the field {name!r}, so --mask-field masked nothing for it; "
            "check the spelling, and name a nested field without its parents"
        )


def _write_masked(
    masker: "Masker", batch: "FileBatch", reading: "ReadOptions", on_terminal: bool, text_only: bool
) -> None:
    masked = masker.mask_parsed(batch.records)
    if on_terminal:
        for text, line in zip(masked.texts, masked.lines, strict=True):
            shown = text.text or line.decode()
            display.console().print(display.colored_spans(shown, text.spans), soft_wrap=True)
    else:
        lines = [text.text.encode() for text in masked.texts] if text_only else masked.lines
        display.write_output(b"\n".join([*lines, b""]))
    for index, cause in masked.refused.items():
        refuse(batch, index, cause, reading)
