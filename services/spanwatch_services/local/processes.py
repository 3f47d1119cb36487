"""Child processes that can be stopped, killed and started again, and that never outlive us."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from spanwatch.errors import SpanwatchError

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
PORTS = range(20_000, 32_000)
_ports_given: set[int] = set()


def free_port() -> int:
    """An unused loopback port.

    It lies below the range that outgoing connections draw from, so it stays free while its server is down.
    """
    while True:
        port = random.SystemRandom().choice(PORTS)
        if port not in _ports_given and port_is_free(port):
            _ports_given.add(port)
            return port


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def wait_until(condition: Callable[[], T | None], what: str = "a condition", timeout: float = 60) -> T:
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise SpanwatchError(f"gave up waiting for {what} after {timeout:g} s")
        time.sleep(0.05)
    return result


def failed(message: str, output: str) -> SpanwatchError:
    """An error with the end of another program's output as its note."""
    error = SpanwatchError(message)
    error.add_note("\n".join(output.splitlines()[-25:]))
    return error


def _end_with_parent() -> Callable[[], object] | None:
    """On Linux, a hook by which a child is killed even if we are. It is tied to the calling thread."""
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Killable(ABC):
    """As a context manager it starts, and is killed at the end, or if it fails halfway through starting."""

    @abstractmethod
    def start(self) -> Self: ...

    @abstractmethod
    def kill(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *error: object) -> None:
        self.kill()


class Process(Killable):
    """A command whose output goes to a log file."""

    def __init__(
        self, title: str, command: Sequence[object], log_path: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.title = title
        self.command = [str(part) for part in command]
        self.log_path = log_path
        self.env = env
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    def start(self) -> Self:
        if self.running:
            return self
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            # In a session of its own, Ctrl-C reaches us alone, and we choose the order of stopping.
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=self.env,
                start_new_session=True,
                preexec_fn=_end_with_parent(),
            )
        return self

    @property
    def pid(self) -> int:
        assert self._child is not None, "not started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def log(self) -> str:
        """The output since the last start."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def check(self) -> None:
        """Raise, with the end of the log, if the process has ended."""
        if not self.running:
            raise failed(f"{self.title} has stopped with exit code {self.wait()}", self.log)

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout: float = 120) -> T:
        """Poll until `condition` gives something true. Fails at once if the process ends."""

        def poll() -> T | None:
            if not (result := condition()):
                self.check()
            return result

        try:
            return wait_until(poll, what, timeout)
        except SpanwatchError as error:
            raise failed(str(error), self.log) from None

    def wait(self, timeout: float = 60) -> int:
        """Wait for the process to end, and return its exit code."""
        assert self._child is not None, "not started"
        return self._child.wait(timeout)

    def signal(self, number: int) -> None:
        if self.running:
            os.kill(self.pid, number)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def stop(self, timeout: float = 30) -> int:
        """SIGTERM, and SIGKILL if that takes too long. Returns the exit code."""
        self.signal(signal.SIGTERM)
        self.thaw()
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()

    def kill(self) -> None:
        if self.running:
            self.signal(signal.SIGKILL)
            self.wait()

    def restart(self) -> Self:
        self.stop()
        return self.start()
