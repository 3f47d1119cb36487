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
    from spanwatch.formats import ReadOptions
    from spanwatch.formats.items import CsvLayout
    from spanwatch.masking import Masker
    from spanwatch.masking.records import MaskedRecords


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
    """Replace personal data and secrets in every field.

    Into a pipe, one CSV file gives CSV, and all else JSON Lines. A terminal shows colored text.

    Example: spanwatch mask tickets.jsonl --mask-key-file mask.key > masked.jsonl
    """
    from spanwatch.formats import BadLine, read_batches
    from spanwatch.formats.tabular.columns import MissingColumn

    masker = settings.masker(load_snapshot(model) if model else None)
    on_terminal = sys.stdout.isatty()
    reading["needs_text"] = text_only or masker.needs_text(reading["fields"])
    batches = read_batches(files, "unlabeled", **reading)
    table = None
    try:
        with progress(batches, files, "Masking", shown=not on_terminal) as watched:
            for batch in watched:
                masked = masker.mask_parsed(batch.records)
                if batch.csv_layout and len(files) == 1 and not (on_terminal or text_only):
                    table = table or _CsvOutput(masker, batch.csv_layout)
                    table.write(masked)
                else:
                    _write_records(masked, on_terminal, text_only)
                for index, cause in masked.refused.items():
                    refuse(batch, index, cause, reading)
    except BadLine as error:
        if isinstance(error.cause, MissingColumn):
            raise BadLine(error.file, error.line, error.cause.without_cells) from None
        raise
    for name in sorted(masker.fields - masker.fields_seen):
        display.note(
            f"no record has the field {name!r}, so --mask-field masked nothing for it; "
            "check the spelling, and name a nested field without its parents"
        )


class _CsvOutput:
    """Starts by writing the header, which may hold values too."""

    def __init__(self, masker: "Masker", layout: "CsvLayout") -> None:
        from spanwatch.formats.tabular.csv_writing import CsvWriter

        self._writer, self._width = CsvWriter(layout), layout.width
        found = masker.find(layout.header)
        header = [masker.replace(name, found.get(index, [])).text for index, name in enumerate(layout.header)]
        display.write_output(self._writer.encode([header]))

    def write(self, masked: "MaskedRecords") -> None:
        from msgspec.json import decode

        # What masking adds to a record, such as `spans`, comes after its own fields.
        rows = (list(decode(line).values())[: self._width] for line in masked.lines)
        display.write_output(self._writer.encode(rows))


def _write_records(masked: "MaskedRecords", on_terminal: bool, text_only: bool) -> None:
    if on_terminal:
        for text, line in zip(masked.texts, masked.lines, strict=True):
            shown = text.text or line.decode()
            display.console().print(display.colored_spans(shown, text.spans), soft_wrap=True)
    else:
        lines = [text.text.encode() for text in masked.texts] if text_only else masked.lines
        display.write_output(b"\n".join([*lines, b""]))
