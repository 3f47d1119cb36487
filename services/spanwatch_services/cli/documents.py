"""What `events` and `reuse` share: reading documents, and writing what is found in them."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import Skipped, progress
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.terminal import display
from spanwatch_services.terminal.display import counted

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.records import Document

_WRITTEN_AT_ONCE = 1 << 15  # Bytes.


def read_documents(
    files: list[str], reading: "ReadOptions", name_by_line: bool
) -> Iterator[Sequence["Document"]]:
    """The documents, in batches. With `name_by_line`, one that has no id gets FILE:LINE."""
    from spanwatch.formats import read_batches

    freeze_loaded_objects()
    skipped, documents = Skipped(reading), 0
    with progress(read_batches(files, "documents", **reading), files, "Reading") as batches:
        for batch in batches:
            if name_by_line:
                file = os.fsencode(batch.file).decode(errors="backslashreplace")  # A name may not be UTF-8.
                for line, document in zip(batch.lines, batch.records, strict=True):
                    if document.id is None:
                        document.id = f"{file}:{line}"
            documents += len(batch.records)
            yield batch.records
    if skipped.count and not documents:
        raise SpanwatchError(f"no document is left after skipping {counted(skipped.count, 'bad record')}")


def deliver(kind: str, batches: Iterable[list[Any]]) -> None:
    import msgspec

    if not sys.stdout.isatty():
        waiting = bytearray()
        try:
            for lines in map(msgspec.json.Encoder().encode_lines, batches):
                waiting += lines
                if len(waiting) > _WRITTEN_AT_ONCE:
                    full, waiting = waiting, bytearray()
                    display.write_output(bytes(full))
        finally:  # What came before a refusal is still given.
            display.write_output(bytes(waiting))
        return
    from spanwatch_services.terminal.event_display import VIEWS

    console = display.console()
    for result in chain.from_iterable(batches):
        console.print(VIEWS[kind](msgspec.to_builtins(result)), soft_wrap=True)
