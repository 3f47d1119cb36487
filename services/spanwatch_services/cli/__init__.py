"""The `spanwatch` command.

Command modules import numpy, numba and the clients inside their functions, so that
`--help` answers at once.
"""

import errno
import logging
import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from spanwatch.errors import SpanwatchError
from spanwatch_services import memory
from spanwatch_services.cli.commands import (
    check,
    classifier,
    compile,
    demo,
    detector,
    evaluate,
    events,
    label,
    logs,
    mask,
    model,
    mute,
    pick,
    reuse,
    send,
    serve,
    tail,
    teach,
    topics,
    train,
    trainer,
)
from spanwatch_services.cli.options import Command
from spanwatch_services.terminal import display

# In the order of --help. Each command has a file of its own, and is a function or a `typer.Typer`.
COMMANDS: dict[str, list[Command | typer.Typer]] = {
    "Commands": [
        demo.demo,
        logs.logs,
        teach.teach,
        pick.pick,
        train.train,
        label.label,
        mask.mask,
        serve.serve,
        evaluate.evaluate,
        evaluate.cross_validate,
        events.events,
        reuse.reuse,
        compile.compile,
    ],
    "Kafka and Redis": [
        trainer.trainer,
        classifier.classifier,
        detector.detector,
        mute.mute,
        topics.topics,
        send.send,
        tail.tail,
        check.check,
        model.app,
    ],
}

# To convert these from None, typer would load pydantic, if it is installed, before a command's --help.
_UNSET_FLAGS = {
    "help": False,
    "install_completion": False,
    "show_completion": False,
    "model": {"help": False},
}


class _Command(TyperCommand):
    """Refuses a second value for a flag that takes one, where typer would silently keep the last."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.get_params(ctx):
            if isinstance(option, TyperOption) and option.is_flag:
                option.metavar = ""  # typer would show <bool>, as if the flag took a value.
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count == 1 or not isinstance(option, TyperOption) or option.multiple or ctx.resilient_parsing:
                continue
            if not option.is_flag:
                ctx.fail(f"{option.opts[0]} takes one value, but is given {count} times.")
            if set(option.opts) & set(args) and set(option.secondary_opts) & set(args):
                ctx.fail(f"{option.opts[0]} and {option.secondary_opts[0]} contradict each other.")
        return super().parse_args(ctx, args)


def _build_app() -> typer.Typer:
    app = typer.Typer(
        help="Mark what is in each string of a stream, and tell a person when that changes.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"default_map": _UNSET_FLAGS},
    )
    for panel, commands in COMMANDS.items():
        for command in commands:
            if isinstance(command, typer.Typer):
                app.add_typer(command, rich_help_panel=panel)
                for subcommand in command.registered_commands:
                    subcommand.cls = _Command
            else:
                app.command(cls=_Command, rich_help_panel=panel)(command)
    return app


app = _build_app()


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
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        display.note(record.getMessage())


def main() -> None:
    memory.tune_for_batches()
    display.replace_closed_streams()
    logging.getLogger("spanwatch").addHandler(_Notes())
    try:
        app(prog_name="spanwatch")
    except (SpanwatchError, MemoryError, OSError) as error:
        display.note(_explain(error))
        for detail in getattr(error, "__notes__", ()):  # Such as the end of another program's log.
            print(*map(display.harmless, detail.splitlines()), sep="\n", file=sys.stderr)
        sys.exit(1)
    finally:
        memory.freeze_loaded_objects()  # The interpreter collects several times as it exits.


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return "out of memory; if `ulimit -v` is set, raise it: arrays reserve more addresses than they use"
    return str(error)
