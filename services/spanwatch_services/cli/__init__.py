"""The `spanwatch` command.

Command modules import numpy, numba, pydantic and the clients inside their functions, so that
`--help` answers at once.
"""

import gc
import logging
import sys
from typing import Annotated

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli import display, model
from spanwatch_services.cli.demo import demo
from spanwatch_services.cli.evaluate import evaluate
from spanwatch_services.cli.events import events, reuse
from spanwatch_services.cli.label import label
from spanwatch_services.cli.send import send
from spanwatch_services.cli.tail import tail
from spanwatch_services.cli.topics import topics
from spanwatch_services.cli.train import train
from spanwatch_services.cli.workers import check, classifier, detector, trainer

# To convert these from None, typer would load pydantic before a command's --help.
_UNSET_FLAGS = {
    "help": False,
    "install_completion": False,
    "show_completion": False,
    "model": {"help": False},
}

app = typer.Typer(
    help="Learn to label substrings, and detect surging phrases, in streams of strings.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"default_map": _UNSET_FLAGS},
)
app.command()(demo)
app.command()(train)
app.command()(label)
app.command()(evaluate)
app.command()(events)
app.command()(reuse)
for command in (trainer, classifier, detector, topics, send, tail, check):
    app.command(rich_help_panel="Kafka and Redis")(command)
app.add_typer(model.app, name="model", rich_help_panel="Kafka and Redis")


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
