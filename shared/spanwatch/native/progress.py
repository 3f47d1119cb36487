"""Explains the pause of a first run."""

import logging
import time

from numba.core import event

from spanwatch.native.kernel_cache import KernelCache

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 5


class CompileProgress(event.Listener):
    """Listens to `numba:compile`, which numba sends only for a function that is not in its cache."""

    def __init__(self) -> None:
        self._started = 0
        self._next_report = 0.0

    def on_start(self, compiling: event.Event) -> None:
        kernel = compiling.data["dispatcher"]
        package, *modules = kernel.py_func.__module__.split(".")
        if package != "spanwatch":
            return
        self._started += 1
        if time.monotonic() < self._next_report:
            return
        self._next_report = time.monotonic() + _INTERVAL_SECONDS
        if self._started > 1:
            log.warning("Compiling kernel %d, for %s.", self._started, modules[0].replace("_", " "))
            return
        if isinstance(kernel._cache, KernelCache) and not kernel._cache.is_writable:
            outlook = "To do that only once, set NUMBA_CACHE_DIR to a folder that can be written."
        else:
            outlook = "Later runs start at once."
        log.warning("Compiling spanwatch for this machine, which may take half a minute. %s", outlook)

    def on_end(self, compiling: event.Event) -> None:
        pass
