"""Parsed log entries, and their templates by count, on a terminal."""

import io
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from spanwatch.log_levels import ERROR_LEVELS
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.log_templates import TemplateSummary

_MAX_TEMPLATES = 100


def show_entries(records: bytes, limit: int | None) -> None:
    """Print the first line of each entry, with its values marked."""
    import msgspec

    console = display.console()
    for record in map(msgspec.json.decode, islice(io.BytesIO(records), limit)):
        first, *rest = record["text"].split("\n")
        text = display.colored_spans(first, [span for span in record["spans"] if span["end"] <= len(first)])
        if rest:
            text.append(f" and {display.counted(len(rest), 'more line')}", "dim")
        console.print(text, soft_wrap=True)


def show_templates(templates: Sequence["TemplateSummary"]) -> None:
    """The commonest templates. Those of errors come before the limit whatever their count."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    columns = Column("Count", justify="right"), "Level", "Id", Column("Template", overflow="fold")
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    errors_first = sorted(templates, key=lambda each: each.level not in ERROR_LEVELS)
    for each in sorted(errors_first[:_MAX_TEMPLATES], key=lambda each: -each.count):
        constants = display.harmless(each.template).split("<*>")
        text = Text(constants[0])
        for label, constant in zip(each.labels, constants[1:], strict=False):
            text.append(f"<{display.harmless(label)}>", display.label_color(label))
            text.append(constant)
        level = Text(display.harmless(each.level), "red" if each.level in ERROR_LEVELS else "")
        table.add_row(f"{each.count:,}", level, Text(display.harmless(each.id), "dim"), text)
    console = display.console()
    console.print()
    console.print(table)
    if len(templates) > _MAX_TEMPLATES:
        console.print(
            f"and {display.counted(len(templates) - _MAX_TEMPLATES, 'rarer template')}", style="dim"
        )
