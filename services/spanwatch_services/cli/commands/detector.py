"""`spanwatch detector`."""

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.groups.detection import DetectionSettings
from spanwatch_services.settings.groups.detector import DetectorSettings
from spanwatch_services.settings.groups.input import InputSettings, input_keys
from spanwatch_services.settings.groups.privacy import PrivacySettings
from spanwatch_services.settings.groups.worker import WorkerSettings
from spanwatch_services.settings.settings import Settings


@with_settings(
    WorkerSettings,
    PrivacySettings,
    DetectionSettings,
    DetectorSettings,
    *input_keys(InputSettings, "documents"),
    "documents_topic",
    "topic_as_stream",
    "events_topic",
    "output_format",
    "frames_topic",
    "mutes_topic",
    "dead_letters_topic",
    "offsets_topic",
)
def detector(settings: Settings) -> None:
    """Watch the documents topic, and publish alerts as frames close. A second detector stands by.

    Example: spanwatch detector --frame 5m --documents-topic tickets --text-field body
    """
    from spanwatch_services.detector.service import DetectorService
    from spanwatch_services.worker.loop import run

    run(DetectorService(settings))
