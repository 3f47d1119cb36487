"""`spanwatch pick`: the records that the teaching page would show."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_services.cli.inputs import Files, load_snapshot, reads
from spanwatch_services.cli.pool import read_sample
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions


@reads("unlabeled")
def pick(
    files: Files,
    reading: "ReadOptions",
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, metavar="N", help="How many records to pick.")
    ] = 100,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Prefer what it doubts; add its spans."),
    ] = None,
    taught: Annotated[
        list[Path] | None,
        typer.Option(metavar="EXAMPLES", help="Leave out the records of this labeled file, and their like."),
    ] = None,
) -> None:
    """Choose the records that are most worth labeling, the best first, as JSON Lines.

    Example: spanwatch pick messages.txt --model orders.model --count 50 > to-label.jsonl
    """
    from spanwatch.formats import read_training
    from spanwatch.picking import Picker
    from spanwatch.picking.sampling import POOL
    from spanwatch.records import UnlabeledRecord

    snapshot = load_snapshot(model) if model else None
    known = [record.string for record in read_training(taught or [])]
    records = list(read_sample(files, reading, POOL).values())
    picker = Picker(
        [each.string for each in records], known, snapshot.options.tokens if snapshot else "words"
    )
    picked: list[UnlabeledRecord] = []
    while len(picked) < count and (choice := picker.pick(snapshot)) and choice.reason != "near-copy":
        picked.append(records[choice.position])
    if snapshot and picked:
        display.write_output(snapshot.label_records(picked, confidence=True).lines)
    else:
        display.write_output(b"".join(record.body + b"\n" for record in picked))
    if len(picked) < count:
        display.note(f"picked {len(picked):,}: no other record differs enough from those picked or taught")
