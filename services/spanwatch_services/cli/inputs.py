"""What every command that reads files shares: its options, its progress bar and its refusals."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import BadRecord
from spanwatch_services.cli.options import Command, add_flags
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.settings.groups.files import FileSettings
from spanwatch_services.settings.groups.input import input_keys
from spanwatch_services.settings.loader import build
from spanwatch_services.terminal.display import console, note

if TYPE_CHECKING:
    from spanwatch.formats import BadLine, FileBatch, ReadOptions
    from spanwatch.labeling import Snapshot

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files to read, plain or .gz; - is standard input.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file that `train` wrote.")]


def reads(*records: str) -> Callable[[Command], Command]:
    """Gives a command the flags for reading files of "training", "unlabeled" or "documents" records.

    The command's `reading` parameter receives them, as keyword arguments for `spanwatch.formats.read_*`.
    """
    # Any file can have a column of ids, and `raw` is for messages: a file says the same with its format.
    return reads_only(*{*input_keys(FileSettings, *records), "id_field"} - {"raw"})


def reads_only(*keys: str) -> Callable[[Command], Command]:
    """As `reads`, with the flags of these settings alone."""
    settings = [setting for key, setting in FileSettings.by_key().items() if key in keys]

    def decorate(command: Command) -> Command:
        def run(flags: dict[str, Any], **arguments: Any) -> None:
            chosen = build(FileSettings, flags)
            on_bad = _report if chosen.skip_bad else None
            command(reading=chosen.read_options() | {"on_bad": on_bad}, **arguments)

        return add_flags(command, run, "reading", settings)

    return decorate


def _report(error: "BadLine") -> None:
    note(f"skipped {error}")


class Skipped:
    """Counts what --skip-bad lets pass."""

    def __init__(self, reading: "ReadOptions") -> None:
        self.count = 0
        if report := reading.get("on_bad"):
            self._report = report
            reading["on_bad"] = self

    def __call__(self, error: "BadLine") -> None:
        self.count += 1
        self._report(error)


def refuse(batch: "FileBatch", index: int, cause: BadRecord, reading: "ReadOptions") -> None:
    """Treats a record that parsed, but can't be used, like any other bad line."""
    from spanwatch.formats import BadLine

    error = BadLine(batch.file, batch.lines[index], cause)
    on_bad = reading.get("on_bad")
    if on_bad is None:
        raise error
    on_bad(error)


@contextmanager
def progress(
    batches: Iterable["FileBatch"], files: list[str], doing: str, shown: bool = True
) -> Iterator[Iterable["FileBatch"]]:
    """The same batches, with a bar on standard error while they are read, if that is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield batches
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    sizes = [os.path.getsize(file) if os.path.isfile(file) else 0 for file in files]
    columns = (
        doing,
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[records]:,} records",
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=sum(sizes) if all(sizes) else None, records=0)

        def watched() -> Iterator["FileBatch"]:
            records = 0
            for batch in batches:
                yield batch
                records += len(batch.records)
                bar.update(task, completed=batch.bytes_read, records=records)

        yield watched()


def file_names(files: list[str]) -> str:
    """For a page's heading. Pages get shared, so it names no folder."""
    names = ", ".join("standard input" if file == "-" else os.path.basename(file) for file in files[:3])
    return names + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")


def load_snapshot(model: Path) -> "Snapshot":
    from spanwatch_services.model_store import model_files

    snapshot = model_files.load_snapshot(model)
    freeze_loaded_objects()
    return snapshot
