"""`spanwatch classifier`."""

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.groups.classifier import ClassifierSettings
from spanwatch_services.settings.groups.input import InputSettings, input_keys
from spanwatch_services.settings.groups.labeling import LabelingSettings
from spanwatch_services.settings.groups.log_templates import LogTemplateSettings
from spanwatch_services.settings.groups.masking import MaskingSettings
from spanwatch_services.settings.groups.privacy import PrivacySettings
from spanwatch_services.settings.groups.worker import WorkerSettings
from spanwatch_services.settings.settings import Settings


@with_settings(
    WorkerSettings,
    PrivacySettings,
    LabelingSettings,
    ClassifierSettings,
    MaskingSettings,
    LogTemplateSettings,
    "time_format",
    "timezone",
    *input_keys(InputSettings, "unlabeled"),
    "stream_field",
    "test_topic",
    "topic_as_stream",
    "labeled_topic",
    "output_format",
    "review_topic",
    "dead_letters_topic",
    "offsets_topic",
)
def classifier(settings: Settings) -> None:
    """Label the test topic with the latest snapshot. Run as many as it has partitions.

    Example: spanwatch classifier --test-topic app-logs --logs
    """
    from spanwatch_services.classifier.log_service import LogClassifier, MaskingLogClassifier
    from spanwatch_services.classifier.masking import MaskingClassifier
    from spanwatch_services.classifier.service import Classifier
    from spanwatch_services.worker.loop import run

    if not settings.masks and (unused := settings.values_of(MaskingSettings)):
        raise SpanwatchError(
            f"{min(unused)} is set, but nothing would be masked; set mask or mask_without_model"
        )
    if settings.logs:
        run(MaskingLogClassifier(settings) if settings.masks else LogClassifier(settings))
    else:
        run(MaskingClassifier(settings) if settings.masks else Classifier(settings))
