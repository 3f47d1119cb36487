"""Learn to label substrings, and detect surging phrases, in streams of strings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanwatch.errors import BadModel as BadModel
    from spanwatch.errors import BadRecord as BadRecord
    from spanwatch.errors import SpanwatchError as SpanwatchError
    from spanwatch.events import Detector as Detector
    from spanwatch.events import detect_events as detect_events
    from spanwatch.events import find_stories as find_stories
    from spanwatch.labeling.model import Model as Model
    from spanwatch.labeling.validation import cross_validate as cross_validate
    from spanwatch.labeling.validation import evaluate as evaluate
    from spanwatch.log_templates import LogParser as LogParser
    from spanwatch.masking import Masker as Masker
    from spanwatch.records import Document as Document
    from spanwatch.records import Span as Span
    from spanwatch.records import TrainingRecord as TrainingRecord
    from spanwatch.reports.notebook import show as show
    from spanwatch.reuse import find_reuse as find_reuse

_HOMES = {
    "BadModel": "errors",
    "BadRecord": "errors",
    "Detector": "events",
    "Document": "records",
    "Masker": "masking",
    "LogParser": "log_templates",
    "Model": "labeling.model",
    "Span": "records",
    "SpanwatchError": "errors",
    "TrainingRecord": "records",
    "detect_events": "events",
    "find_reuse": "reuse",
    "find_stories": "events",
    "cross_validate": "labeling.validation",
    "evaluate": "labeling.validation",
    "show": "reports.notebook",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    """For `help()` and completion, which would not see the names that are not imported yet."""
    return [*__all__, "tables"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command that needs no kernel does not load numba."""
    if name == "tables":
        return import_module(f"{__name__}.tables")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
