"""What every command that writes a file shares. Each calls `prepare_output` before it does any work."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import explaining_os_errors
from spanwatch_services.terminal import display

HtmlFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a self-contained page.")]

_PROBED_BYTES = 1 << 16


class FileKind(NamedTuple):
    """A kind of file that a command writes, and how every such file begins."""

    name: str
    beginning: re.Pattern[bytes]


MODEL = FileKind("a spanwatch model", re.compile(rb"spanwatch(model|export)\0"))
PAGE = FileKind("a spanwatch page", re.compile("(?s)<!doctype html>.* · spanwatch</title>".encode()))


def prepare_output(path: Path, kind: FileKind, inputs: Iterable[str | Path] = ()) -> None:
    """Refuses a path that can't be written, is one of the inputs, or holds a file of another kind.

    A slip such as `--out *.jsonl` then destroys nothing. From here on the command owes the user a file, so it
    goes on if its standard output is closed early, as by `| head`.
    """
    with explaining_os_errors(f"can't write {path}"):
        if path.exists():
            _check_replaceable(path, kind, inputs)
        elif not path.parent.is_dir():
            raise SpanwatchError(f"can't write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SpanwatchError(f"can't write {path}: permission denied")
    display.ignore_closed_pipe()


def save_page(path: Path, html: str) -> None:
    with explaining_os_errors(f"can't write {path}"):
        path.write_text(html, encoding="utf-8", errors="replace")
    display.note(f"wrote {path}")


def _check_replaceable(path: Path, kind: FileKind, inputs: Iterable[str | Path]) -> None:
    if any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise SpanwatchError(f"{path} is also an input; write to another file")
    if not path.is_file():
        raise SpanwatchError(f"{path} is a folder or a device; name a file")
    with path.open("rb") as file:
        beginning = file.read(_PROBED_BYTES)
    if beginning and not kind.beginning.match(beginning):
        raise SpanwatchError(
            f"{path} exists and is not {kind.name}; write to another file, or delete it first"
        )
