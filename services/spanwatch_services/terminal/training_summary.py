"""What `train` has learned, as a table."""

from typing import Any

from spanwatch_services.terminal import display
from spanwatch_services.terminal.model_summary import print_resources


def print_training_summary(summary: dict[str, Any]) -> None:
    table = display.table("Label", "Spans", "Running F1")
    for label, spans in sorted(summary["labels"].items(), key=lambda item: -item[1]):
        running = summary["running"]["labels"].get(label)
        table.add_row(
            display.label_name(label), f"{spans:,}", f"{100 * running['f1']:.1f}" if running else ""
        )
    console = display.console()
    if summary["labels"]:
        console.print(table)
        console.print("\nRunning F1 scores each record just before it is learned.", style="dim")
    print_resources(summary)
    if summary["moved_edges"]:
        console.print(f"{summary['moved_edges']:,} span edges were moved out to a token's edge.", style="dim")
    skipped = f", skipped {summary['skipped']:,}" if summary["skipped"] else ""
    learned = display.counted(summary["records"], "record")
    console.print(f"Learned {learned}{skipped} and wrote {display.harmless(summary['model'])}.")
