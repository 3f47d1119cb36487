"""A model's score, as a table."""

from typing import Any

from spanwatch_services.terminal import display

_MEASURES = ("precision", "recall", "f1", "overlap")


def print_score(summary: dict[str, Any]) -> None:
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
    if folds := summary.get("folds"):
        console.print(
            f"The F1 of the {len(folds)} folds runs from {100 * min(folds):.1f} to {100 * max(folds):.1f}."
        )
    for each in summary["confusions"][:5]:
        names = display.label_name(each["true"]), "was taken for", display.label_name(each["found"])
        console.print(*names, "once." if each["spans"] == 1 else f"{each['spans']:,} times.")
