"""Learn which substrings carry which label, in one pass, and mark them in new strings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanwatch.labeling.inference.labeled import Labeled
    from spanwatch.labeling.inference.prediction import Prediction
    from spanwatch.labeling.inference.snapshot import Snapshot
    from spanwatch.labeling.model import Model, warm_up
    from spanwatch.labeling.options import Options

__all__ = ["Labeled", "Model", "Options", "Prediction", "Snapshot", "warm_up"]
_HOMES = {
    "Labeled": "inference.labeled",
    "Prediction": "inference.prediction",
    "Model": "model",
    "Options": "options",
    "Snapshot": "inference.snapshot",
    "warm_up": "model",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading a limit or a score does not load numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
