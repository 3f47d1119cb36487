"""What `teach` and `pick` share: a sample of the records in files."""

from typing import TYPE_CHECKING

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import progress
from spanwatch_services.terminal.display import counted, note

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.picking.sampling import Size
    from spanwatch.records import UnlabeledRecord


def read_sample(files: list[str], reading: "ReadOptions", size: "Size") -> dict[str, "UnlabeledRecord"]:
    """The distinct records by key, and a note on whatever is left out."""
    from spanwatch.formats import read_batches
    from spanwatch.picking.sampling import MAX_STRING_LENGTH, sample

    with progress(read_batches(files, "unlabeled", **reading), files, "Reading") as batches:
        records, too_long, is_whole = sample((each for batch in batches for each in batch.records), size)
    if too_long:
        note(f"left out {counted(too_long, 'record')} longer than {MAX_STRING_LENGTH:,} characters")
    if not records:
        raise SpanwatchError("the input holds no record to label")
    if not is_whole:
        note(f"the input is large, so a random sample of {len(records):,} records is used")
    return records
