"""Replace personal data, secrets and a model's labels in texts and records."""

from spanwatch.masking.masker import Masker
from spanwatch.masking.records import MaskedRecords
from spanwatch.masking.texts import MaskedText
from spanwatch.masking.values import LABELS

__all__ = ["LABELS", "MaskedRecords", "MaskedText", "Masker"]
