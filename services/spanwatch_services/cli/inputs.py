"""What every command that reads files shares: its options, its progress bar and its refusals."""

import functools
import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch_services.terminal.display import console, note

if TYPE_CHECKING:
    from spanwatch.formats import BadLine, Batch, ReadOptions
    from spanwatch.labeling import Snapshot

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files to read, plain or .gz; - is standard input.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file that `train` wrote.")]
HtmlFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a self-contained page.")]
Command = Callable[..., None]

_LABELED = "jsonl, json, conll, xml, fasta, markers, doccano, prodigy, label-studio"
_UNLABELED = "jsonl, json, csv, tsv, lines, fasta"


def _option(name: str, default: Any, metavar: str | None, help: str) -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=help, rich_help_panel="Input")
    annotation = Annotated[str | None if default is None else type(default), option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _options(kinds: tuple[str, ...]) -> list[inspect.Parameter]:
    names = ", ".join(_LABELED if kind == "training" else _UNLABELED for kind in kinds)
    formats = ", ".join(dict.fromkeys(names.split(", ")))
    options = [
        _option("format", None, "NAME", f"One of {formats}. By default the extension and content decide."),
        _option("text_field", "text", "NAME", "The field or column with the text; a.b is a nested field."),
        _option("id_field", "id", "NAME", "The field or column with the record's id."),
    ]
    if "documents" in kinds:
        options += [
            _option("time_field", "time", "NAME", "The field or column with the time."),
            _option("stream_field", "stream", "NAME", "The field or column that names the source."),
            _option("time_format", None, "FORMAT", "For times not in ISO 8601 or epoch: '%d/%m/%Y %H:%M'."),
        ]
    if "training" in kinds or "documents" in kinds:
        uses = {"training": "label the lines that it matches", "documents": "give a line's time and text"}
        use = ", or ".join(uses[kind] for kind in kinds if kind in uses)
        options.append(_option("pattern", None, "REGEX", f"A regular expression whose named groups {use}."))
    return [
        *options,
        _option("encoding", None, "NAME", "The files' encoding if not UTF-8, such as cp1252 or utf-16."),
        _option("skip_bad", False, None, "Report each bad record and go on, instead of stopping."),
    ]


def reads(*kinds: str) -> Callable[[Command], Command]:
    """Gives a command the input options for "training", "unlabeled" or "documents".

    The command's `reading` parameter receives them, as keyword arguments for `spanwatch.formats.read_*`.
    """

    def decorate(command: Command) -> Command:
        options = _options(kinds)

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            chosen = {option.name: arguments.pop(option.name) for option in options}
            command(**arguments, reading=_reading(**chosen))

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
        run.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in [*own, *options]}
        return run

    return decorate


def _reading(
    format: str | None, encoding: str | None, skip_bad: bool, pattern: str | None = None, **fields: Any
) -> "ReadOptions":
    from spanwatch.parsing import Fields

    return {
        "format": format,
        "fields": Fields(**{name.removesuffix("_field"): value for name, value in fields.items()}),
        "pattern": pattern,
        "encoding": encoding,
        "on_bad": _report if skip_bad else None,
    }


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


def refuse(batch: "Batch", index: int, cause: BadRecord, reading: "ReadOptions") -> None:
    """Treats a record that parsed, but can't be used, like any other bad line."""
    from spanwatch.formats import BadLine

    error = BadLine(batch.file, batch.lines[index], cause)
    on_bad = reading.get("on_bad")
    if on_bad is None:
        raise error
    on_bad(error)


@contextmanager
def progress(
    batches: Iterable["Batch"], files: list[str], doing: str, shown: bool = True
) -> Iterator[Iterable["Batch"]]:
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

        def watched() -> Iterator["Batch"]:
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
    from spanwatch_services.model_store.model_files import load_model

    snapshot = load_model(model).snapshot()
    gc.freeze()  # Else each collection walks all that numba has imported.
    return snapshot


def check_output(path: Path, inputs: Iterable[str | Path]) -> None:
    """Refuses, before any work is done, a path that can't be written or would replace an input."""
    if path.exists() and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise SpanwatchError(f"{path} is also an input; write to another file")
    if path.exists() and not path.is_file():
        raise SpanwatchError(f"{path} is a folder or a device; name a file")
    if not path.parent.is_dir():
        raise SpanwatchError(f"can't write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SpanwatchError(f"can't write {path}: permission denied")
