"""`spanwatch trainer`."""

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.groups.input import InputSettings, input_keys
from spanwatch_services.settings.groups.knowledge import KnowledgeSettings
from spanwatch_services.settings.groups.model import ModelSettings
from spanwatch_services.settings.groups.privacy import PrivacySettings
from spanwatch_services.settings.groups.trainer import TrainerSettings
from spanwatch_services.settings.groups.worker import WorkerSettings
from spanwatch_services.settings.settings import Settings


@with_settings(
    WorkerSettings,
    PrivacySettings,
    ModelSettings,
    KnowledgeSettings,
    TrainerSettings,
    *input_keys(InputSettings, "training"),
    "training_topic",
    "dead_letters_topic",
    "offsets_topic",
)
def trainer(settings: Settings) -> None:
    """Learn from the training topic into Redis. A second trainer stands by.

    Example: spanwatch trainer --kafka localhost:9092 --redis redis://localhost:6379
    """
    from spanwatch_services.trainer.service import Trainer
    from spanwatch_services.worker.loop import run

    run(Trainer(settings))
