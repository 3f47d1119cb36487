"""`spanwatch serve`."""

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.groups.http import HttpSettings
from spanwatch_services.settings.groups.labeling import LabelingSettings
from spanwatch_services.settings.groups.log_templates import LogTemplateSettings
from spanwatch_services.settings.groups.masking import MaskingSettings
from spanwatch_services.settings.settings import Settings


@with_settings(
    HttpSettings,
    "model",
    "mask_without_model",
    "logs",
    LabelingSettings,
    MaskingSettings,
    LogTemplateSettings,
    "time_format",
    "timezone",
    "redact",
    "text_field",
    "metrics_host",
    "metrics_port",
    "review_topic",
    "training_topic",
    "test_topic",
    "events_topic",
    "mutes_topic",
    "offsets_topic",
)
def serve(settings: Settings) -> None:
    """Label, mask and parse logs over HTTP, with a model file or with the latest snapshot in Redis.

    Example: spanwatch serve --model orders.model --port 8080
    """
    from spanwatch_services.serve.service import run

    run(settings)
