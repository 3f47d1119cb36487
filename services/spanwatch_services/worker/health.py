"""The HTTP server behind /metrics, /livez and /readyz, and the threads that keep their answers fresh."""

import os
import socket
import threading
import time
from collections.abc import Callable
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from spanwatch.errors import SpanwatchError
from spanwatch_services.logs import log

Probe = Callable[[], str | None]
"""Says what is wrong, or returns None."""


def serve(host: str, port: int, probes: dict[str, Probe]) -> int:
    """Serve the metrics and the probes, by path, from a background thread. Returns the port."""

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path not in probes:
                self._answer(404, "not found")
            elif problem := probes[path]():
                self._answer(503, problem)
            else:
                self._answer(200, "ok")

        def _answer(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise SpanwatchError(
            f"can't serve metrics on {host}:{port} ({error.strerror}); choose another --metrics-port"
        ) from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server.server_port


def repeat(action: Callable[[], object], seconds: float, stop: threading.Event) -> threading.Thread:
    """Call `action` from a background thread until `stop` is set. An exception, a bug, ends the process."""

    def run() -> None:
        try:
            while not stop.wait(seconds):
                action()
        except Exception:
            log.exception("a background thread failed")
            os._exit(1)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Watchdog:
    """Tells other threads whether the consume loop is alive, and whether it gets anywhere."""

    DEAD_SECONDS = 300

    def __init__(self, standstill_seconds: float) -> None:
        self.doing = "starting"
        self._standstill_seconds = standstill_seconds
        self._beaten: float | None = None
        self._turned: float | None = None

    def beat(self) -> None:
        """The loop is not blocked, whatever the servers are doing."""
        self._beaten = time.monotonic()
        self._turned = self._turned or self._beaten

    def note_turn(self) -> None:
        """The loop has got through a whole turn."""
        self._turned = time.monotonic()

    def death(self) -> str | None:
        """Why the worker is not live. Start-up counts as live."""
        if self._beaten is not None and time.monotonic() - self._beaten > self.DEAD_SECONDS:
            return f"the consume loop has not turned for {self.DEAD_SECONDS} s"
        return None

    def standstill(self) -> str | None:
        """Why the worker is not ready."""
        if self._turned is not None and time.monotonic() - self._turned > self._standstill_seconds:
            return f"the consume loop has stood still for over {self._standstill_seconds:g} s, {self.doing}"
        return None
