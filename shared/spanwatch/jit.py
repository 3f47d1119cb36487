"""numba's `njit` as all kernels use it: it says when it compiles, and works from a read-only install."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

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


def njit(cache: bool | type[FunctionCache] = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`cache` may also be a kind of cache, to use in place of numba's own."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(**options)(function)
        if cache and kernel is not function:  # It is the function itself with NUMBA_DISABLE_JIT.
            try:
                kernel._cache = (FunctionCache if cache is True else cache)(function)
            except RuntimeError:  # Neither the install nor the user's cache folder can be written.
                _notice.outlook = "To do that only once, set NUMBA_CACHE_DIR to a folder that can be written."
        return kernel

    return decorate
