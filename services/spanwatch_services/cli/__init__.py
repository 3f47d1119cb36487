"""The `spanwatch` command.

Command modules import numpy, numba, pydantic and the clients inside their functions, so that
`--help` answers at once.
"""

import gc
import logging
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from spanwatch.errors import SpanwatchError
from spanwatch_services.terminal import display

# Each command's module, in the order of --help.
_ON_FILES = {name: name for name in ("demo", "train", "label", "evaluate", "events")} | {"reuse": "events"}
_ON_SERVERS = {
    **dict.fromkeys(("trainer", "classifier", "detector"), "workers"),
    **{name: name for name in ("topics", "send", "tail")},
    "check": "workers",
    "model": "model",
}
_MODULES = _ON_FILES | _ON_SERVERS

# To convert these from None, typer would load pydantic before a command's --help.
_UNSET_FLAGS = {
    "help": False,
    "install_completion": False,
    "show_completion": False,
    "model": {"help": False},
}


class _Commands(Mapping[str, Any]):
    """Imports and builds a command when it is asked for, so that none pays for the others."""

    def __len__(self) -> int:
        return len(_MODULES)

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __getitem__(self, name: str) -> Any:
        module = import_module(f"{__name__}.{_MODULES[name]}")
        holder, panel = typer.Typer(), "Kafka and Redis" if name in _ON_SERVERS else None
        if hasattr(module, "app"):  # It has commands of its own.
            holder.add_typer(module.app, name=name, rich_help_panel=panel)
        else:
            holder.command(name, rich_help_panel=panel)(getattr(module, name))
        return typer.main.get_group(holder).commands[name]


class _Group(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _Commands()
        super().__init__(**options)


app = typer.Typer(
    cls=_Group,
    help="Learn to label substrings, and detect surging phrases, in streams of strings.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"default_map": _UNSET_FLAGS},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"spanwatch {version('spanwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    # Imports and batches make many objects and few cycles, so collecting at every 700th is wasted.
    gc.set_threshold(100_000)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        display.note(record.getMessage())


def main() -> None:
    logging.getLogger("spanwatch").addHandler(_Notes())
    try:
        app(prog_name="spanwatch")
    except SpanwatchError as error:
        display.note(str(error))
        for detail in getattr(error, "__notes__", ()):  # Such as the end of another program's log.
            print(*map(display.harmless, detail.splitlines()), sep="\n", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # Else the interpreter's exit walks all of numba's objects several times.
