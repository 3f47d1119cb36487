"""numba's `njit` as all kernels use it: it says when it compiles, and works from a read-only install."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

log = logging.getLogger(__name__)


class _CompileNotice(event.Listener):
    """Explains the first pause. numba sends this event only for a kernel that is not in its cache."""

    given = False
    outlook = "Later runs start at once."

    def on_start(self, compiling: event.Event) -> None:
        if not self.given and compiling.data["dispatcher"].py_func.__module__.startswith("spanwatch."):
            self.given = True
            log.warning("Compiling spanwatch for this machine, which may take a minute. %s", self.outlook)

    def on_end(self, compiling: event.Event) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(**options)(function)
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            _notice.outlook = "To do that only once, set NUMBA_CACHE_DIR to a folder that can be written."
            return numba.njit(**options | {"cache": False})(function)

    return decorate
