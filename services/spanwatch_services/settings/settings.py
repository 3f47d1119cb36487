"""All the groups as one object. Code that needs a single group names that group's class instead."""

from dataclasses import dataclass

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.groups.classifier import ClassifierSettings
from spanwatch_services.settings.groups.connection import ConnectionSettings
from spanwatch_services.settings.groups.detection import DetectionSettings
from spanwatch_services.settings.groups.detector import DetectorSettings
from spanwatch_services.settings.groups.http import HttpSettings
from spanwatch_services.settings.groups.input import InputSettings
from spanwatch_services.settings.groups.knowledge import KnowledgeSettings
from spanwatch_services.settings.groups.labeling import LabelingSettings
from spanwatch_services.settings.groups.log_templates import LogTemplateSettings
from spanwatch_services.settings.groups.masking import MaskingSettings
from spanwatch_services.settings.groups.model import ModelSettings
from spanwatch_services.settings.groups.privacy import PrivacySettings
from spanwatch_services.settings.groups.topics import TopicSettings
from spanwatch_services.settings.groups.trainer import TrainerSettings
from spanwatch_services.settings.groups.worker import WorkerSettings


@dataclass(frozen=True, repr=False)
class Settings(
    TopicSettings,
    ConnectionSettings,
    WorkerSettings,
    InputSettings,
    ModelSettings,
    KnowledgeSettings,
    TrainerSettings,
    LabelingSettings,
    LogTemplateSettings,
    ClassifierSettings,
    MaskingSettings,
    DetectionSettings,
    DetectorSettings,
    HttpSettings,
    PrivacySettings,
):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.redact and (self.fields or self.review_below):
            raise SpanwatchError("fields and review_below write record text, which redact forbids; drop one")
        if self.redact and self.masks:
            raise SpanwatchError("mask writes record text, which redact forbids; drop one")
        if self.logs and self.redact:
            raise SpanwatchError(
                "a log record is its entry's words, which redact forbids; use mask_without_model in its place"
            )
        if self.logs and self.model and not self.mask:
            raise SpanwatchError("logs uses a model only to mask its labels; set mask, or drop model")
        for key in ("review_below", "confidence", "fields"):
            if self.logs and getattr(self, key):
                raise SpanwatchError(f"logs writes no model's spans, so it can't go with {key}")


KEYS = Settings.by_key()
"""Each setting under the name that users write."""
