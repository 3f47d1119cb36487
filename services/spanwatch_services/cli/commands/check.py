"""`spanwatch check`."""

from enum import StrEnum
from typing import Annotated

import typer

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.groups.classifier import ClassifierSettings
from spanwatch_services.settings.groups.model import ModelSettings
from spanwatch_services.settings.groups.topics import TopicSettings
from spanwatch_services.settings.groups.trainer import TrainerSettings
from spanwatch_services.settings.settings import Settings


class ServiceName(StrEnum):
    trainer = "trainer"
    classifier = "classifier"
    detector = "detector"


@with_settings(
    TopicSettings,
    ModelSettings,
    TrainerSettings,
    ClassifierSettings,
    "delivery",
    "text_field",
    "templates",
    "frozen",
)
def check(
    settings: Settings,
    services: Annotated[
        list[ServiceName] | None, typer.Argument(help="The services to check for; by default all.")
    ] = None,
) -> None:
    """Name whatever would stop a deployment, and change nothing. Exits 1 if there is a problem.

    Example: spanwatch check classifier --config production.toml
    """
    from spanwatch_services import preflight

    levels = set()
    for level, text in preflight.check(settings, [str(service) for service in services or ServiceName]):
        levels.add(level)
        typer.secho(f"{level:8}", fg={"ok": "green", "warning": "yellow", "problem": "red"}[level], nl=False)
        typer.echo(settings.conceal(text))
    if "problem" in levels:
        raise typer.Exit(1)
