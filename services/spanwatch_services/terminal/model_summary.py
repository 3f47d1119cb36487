"""A model's summary and its snapshots, laid out for a terminal."""

from typing import Any

from spanwatch_services.terminal.display import console, counted, harmless, label_name, table

SHOWN = 5
_STATUSES = {"held": "held back", "pinned": "pinned", "in_use": "in use"}  # The first that holds is shown.


def print_resources(summary: dict[str, Any]) -> None:
    """The model's knowledge, lists and rules, if it has any."""
    lines = [f"Knowledge: {summary['knowledge']}"] if "knowledge" in summary else []
    for label, size in summary.get("lists", {}).items():
        lines.append(f"List for {label}: {counted(size, 'entry', 'entries')}")
    lines += [f"Rule: {rule}" for rule in summary.get("rules", ())]
    for line in lines:
        console().print(harmless(line))


def print_summary(summary: dict[str, Any]) -> None:
    out, running = console(), summary["running"]
    options = [f"tokens: {summary['tokens']}"]
    if summary["paper"]:
        options.append("the paper's estimator")
    if summary["window"]:
        options.append(f"window: {summary['window']:,}")
    sizes = counted(summary["records"], "record"), counted(len(summary["labels"]), "label")
    out.print(f"{', '.join(sizes)} ({', '.join(options)})")
    out.print(
        f"{summary['counters']:,} of {summary['max_counters']:,} counters, {summary['evicted']:,} evicted"
    )
    print_resources(summary)
    if running["labels"]:
        out.print(f"F1 on recent records, before they were learned: {100 * running['f1']:.1f}")
    if not summary["labels"]:
        return
    rows = table("Label", "Spans", "F1", "Length")
    rows.add_column("Typical words", overflow="fold")
    rows.add_column("Followed by", overflow="fold")
    for label, count in sorted(summary["labels"].items(), key=lambda item: -item[1]):
        details, scores = summary["details"][label], running["labels"].get(label)
        rows.add_row(
            label_name(label),
            f"{count:,}",
            f"{100 * scores['f1']:.1f}" if scores else "",
            f"{details['mean_length']:.1f}±{details['length_deviation']:.1f}",
            harmless(" ".join(details["words"][:SHOWN])),
            harmless(", ".join(list(details["followed_by"])[:2])),
        )
    out.print()
    out.print(rows)


def print_snapshots(snapshots: list[dict[str, Any]]) -> None:
    rows = table("Snapshot", "Published", "Records", "Bytes", "Score", "")
    for each in snapshots:
        score = "" if each["score"] is None else f"{each['score']:.3f}"
        status = next((words for key, words in _STATUSES.items() if each[key]), "")
        rows.add_row(
            each["id"], each["published"], f"{each['records']:,}", f"{each['bytes']:,}", score, status
        )
    console().print(rows if snapshots else "No snapshot has been published yet.")
