"""The `spanwatch` command.

Command modules import numpy, numba, pydantic and the clients inside their functions, so that
`--help` answers at once.
"""

import sys

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli import model
from spanwatch_services.cli.evaluate import evaluate
from spanwatch_services.cli.label import label
from spanwatch_services.cli.send import send
from spanwatch_services.cli.tail import tail
from spanwatch_services.cli.topics import topics
from spanwatch_services.cli.train import train
from spanwatch_services.cli.workers import check, classifier, trainer

app = typer.Typer(
    help="Learn to label substrings, and detect surging phrases, in streams of strings.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(train)
app.command()(label)
app.command()(evaluate)
for command in (trainer, classifier, topics, send, tail, check):
    app.command(rich_help_panel="Kafka and Redis")(command)
app.add_typer(model.app, name="model", rich_help_panel="Kafka and Redis")


def main() -> None:
    try:
        app()
    except SpanwatchError as error:
        sys.exit(f"spanwatch: {error}")
