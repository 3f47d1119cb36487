"""A model's summary, laid out for a terminal."""

from typing import Any

from spanwatch_services.cli.display import console, label_name, table


def print_summary(summary: dict[str, Any]) -> None:
    rows = table("Label", "Spans")
    for label, count in summary["labels"].items():
        rows.add_row(label_name(label), f"{count:,}")
    console().print(rows)
