"""`spanwatch classifier`."""

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.classifier import ClassifierSettings
from spanwatch_services.settings.input import InputSettings, input_keys
from spanwatch_services.settings.labeling import LabelingSettings
from spanwatch_services.settings.privacy import PrivacySettings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.settings.worker import WorkerSettings


@with_settings(
    WorkerSettings,
    PrivacySettings,
    LabelingSettings,
    ClassifierSettings,
    *input_keys(InputSettings, "unlabeled"),
    "test_topic",
    "labeled_topic",
    "review_topic",
    "dead_letters_topic",
    "offsets_topic",
)
def classifier(settings: Settings) -> None:
    """Label the test topic with the latest snapshot. Run as many as it has partitions.

    Example: spanwatch classifier --test-topic app-logs --raw --fields
    """
    from spanwatch_services.classifier.service import Classifier
    from spanwatch_services.worker.loop import run

    run(Classifier(settings))
