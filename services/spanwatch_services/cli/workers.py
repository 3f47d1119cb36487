"""`spanwatch trainer`, `classifier`, `detector` and `check`."""

from enum import StrEnum
from typing import Annotated

import typer

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.settings import (
    CLASSIFIER,
    DETECTOR,
    INPUT,
    TOPICS,
    TRAINER,
    WORKER,
    Settings,
)


class ServiceName(StrEnum):
    trainer = "trainer"
    classifier = "classifier"
    detector = "detector"


@with_settings(WORKER, TRAINER, "text_field", "id_field", "training_topic", "dead_letters_topic")
def trainer(settings: Settings) -> None:
    """Learn from the training topic into Redis. A second trainer stands by.

    Example: spanwatch trainer --kafka localhost:9092 --redis redis://localhost:6379
    """
    from spanwatch_services.trainer.service import Trainer
    from spanwatch_services.worker.loop import run

    run(Trainer(settings))


@with_settings(
    WORKER,
    CLASSIFIER,
    "text_field",
    "raw",
    "test_topic",
    "labeled_topic",
    "review_topic",
    "dead_letters_topic",
)
def classifier(settings: Settings) -> None:
    """Label the test topic with the latest snapshot. Run as many as it has partitions.

    Example: spanwatch classifier --test-topic app-logs --raw --fields
    """
    from spanwatch_services.classifier.service import Classifier
    from spanwatch_services.worker.loop import run

    run(Classifier(settings))


@with_settings(
    WORKER, DETECTOR, INPUT, "documents_topic", "events_topic", "frames_topic", "dead_letters_topic"
)
def detector(settings: Settings) -> None:
    """Watch the documents topic, and publish alerts as frames close. A second detector stands by.

    Example: spanwatch detector --frame 5m --documents-topic tickets --text-field body
    """
    from spanwatch_services.detector.service import Detector
    from spanwatch_services.worker.loop import run

    run(Detector(settings))


@with_settings(TOPICS, TRAINER, "delivery", "model", "review_below")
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
    raise typer.Exit("problem" in levels)
