"""Alerts, stories and passages on a terminal, from their wire form."""

from typing import Any

from rich.text import Text

from spanwatch_services.terminal.display import counted, harmless

Record = dict[str, Any]

_BADGES = {"change": "stopped", "value": "value", "novel": "novel", "number": "number", "volume": "volume"}


def alert(record: Record) -> Text:
    """A new story in full; one that goes on, in a line."""
    text, lead = Text(_time(record["start"]) + "  ", "dim"), record["phrases"][0]
    if record["status"] == "continuing":
        return text.append(f"goes on  {harmless(lead['text'])}  {_counts(record)}")
    return Text.assemble(text, _body(record, _BADGES.get(record["kind"], "new")))


def story(record: Record) -> Text:
    span = f"{_time(record['onset'])} to {_time(record['end'])}"
    if record["documents"]:
        span += f", peak {_time(record['peak'])}, {record['documents']:,} documents"
    return Text.assemble((span + "\n", "dim"), _body(record, _BADGES.get(record["kind"], "story")), "\n")


def passage(record: Record) -> Text:
    copies = [_occurrence(copy) for copy in record["copies"][:3]]
    more = f" and {len(record['copies']) - 3:,} more" if len(record["copies"]) > 3 else ""
    return Text.assemble(
        (f"{record['words']:,} words in {record['documents']:,} documents\n", "bold"),
        f"  {_excerpt(record['text'], 300)}\n",
        (f"  first  {_occurrence(record['first'])}\n  then   {', '.join(copies)}{more}\n", "dim"),
    )


VIEWS = {"alert": alert, "story": story, "passage": passage}


def _body(record: Record, badge: str) -> Text:
    lead, *others = record["phrases"]
    streams = ", ".join(record["streams"][:5]) + (", …" if len(record["streams"]) > 5 else "")
    where = f", {record['scope']}: {harmless(streams)}" if streams else ""
    p_value = "" if record["kind"] == "novel" else f", p = {record['p_value']:.0e}"  # Novelty is no test.
    text = Text.assemble(
        (f"{badge:<7}  ", "bold yellow" if record["kind"] == "change" else "bold red"),
        (harmless(lead["text"]), "bold"),
        f"\n    {_counts(record)}{p_value}{where}",
    )
    if others:
        text.append("\n    also: " + " · ".join(harmless(phrase["text"]) for phrase in others[:4]))
    for example in record["examples"][:2]:
        name = "" if example["id"] is None else f"[{harmless(str(example['id']))}] "
        text.append(f"\n    > {name}{_excerpt(example.get('text', ''), 160)}", "dim")
    return text


def _counts(record: Record) -> str:
    lead, since = record["phrases"][0], str(record.get("since", record["start"]))
    if record["kind"] == "change" and "since" in record:
        return (
            f"{lead['documents']:,} documents, usually {lead['expected']:,.1f} a frame until {_time(since)}"
        )
    if record["kind"] == "volume":  # Its title has the counts.
        return f"since {_time(since)}"
    if record["kind"] == "novel":
        past = f"last seen {_time(lead['last_seen'])}" if lead.get("last_seen") else "never seen before"
        return f"{counted(lead['documents'], 'document')}, {past}"
    period = "" if since == record["start"] else f" since {_time(since)}"
    return f"{lead['documents']:,} documents{period}, {lead['expected']:,.1f} expected"


def _excerpt(text: str, width: int) -> str:
    line = " ".join(text[: 2 * width].split())
    return harmless(line if len(line) <= width else line[:width] + "…")


def _occurrence(occurrence: Record) -> str:
    return harmless(str(occurrence["id"])[:80]) + (
        f" ({_time(occurrence['time'])})" if "time" in occurrence else ""
    )


def _time(iso: str) -> str:
    return iso[:19].replace("T", " ").removesuffix(":00")
