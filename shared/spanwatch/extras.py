"""Packages that only some features need."""

from importlib import import_module
from typing import Any

from spanwatch.errors import SpanwatchError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise SpanwatchError(f"{purpose} needs {module}: pip install 'spanwatch[{extra}]'") from None
