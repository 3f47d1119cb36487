"""The `spanwatch` command.

Command modules import numpy, numba, pydantic and the clients inside their functions, so that
`--help` answers at once.
"""

import sys

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.evaluate import evaluate
from spanwatch_services.cli.label import label
from spanwatch_services.cli.train import train

app = typer.Typer(
    help="Learn to label substrings, and detect surging phrases, in streams of strings.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(train)
app.command()(label)
app.command()(evaluate)


def main() -> None:
    try:
        app()
    except SpanwatchError as error:
        sys.exit(f"spanwatch: {error}")
