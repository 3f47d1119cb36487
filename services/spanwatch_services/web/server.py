"""Listening, and stopping gracefully."""

import asyncio
import logging
import signal
import socket
import time
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from spanwatch.errors import SpanwatchError
from spanwatch_services.logs import log
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.web.access import check_exposure

STOP_SECONDS = 20
MAX_HEADER_BYTES = 64 * 1024
# Longer than load balancers keep an idle connection (60 s), so that we never close one as they reuse it.
KEEP_ALIVE_SECONDS = 75
MAX_IDLE_CONNECTIONS = 700  # With the default `max_requests`, that fits the usual 1,024 open files.


def bind(host: str, port: int, token: str | None) -> socket.socket:
    """Take the port before any slow start-up. Connections are refused until `run`."""
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(addresses)  # IPv4, if the name has both.
        check_exposure(str(address[0]), token)
        bound = socket.socket(family, kind, protocol)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except OSError as error:
        message = f"can't listen on {host}:{port} ({error.strerror}); choose another --host or --port"
        raise SpanwatchError(message) from None
    return bound


def url(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, bound: socket.socket, on_listening: Callable[[], object]) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the requests that are under way."""
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    server_log = logging.getLogger("uvicorn")
    server_log.parent = log
    server_log.setLevel(logging.WARNING)
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has stopped. With this handler, the exit status is then 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    freeze_loaded_objects()
    bound.listen()
    on_listening()
    server.run([bound])


class _Protocol(HttpToolsProtocol):
    """Adds limits on headers and on idle connections, both of which uvicorn would collect without end."""

    _header_bytes: int | None = 0  # None while a body is read.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_since = time.monotonic()
        if len(self.connections) > MAX_IDLE_CONNECTIONS:
            idle = [each for each in self.connections if isinstance(each, _Protocol) and each._is_idle()]
            if len(idle) > MAX_IDLE_CONNECTIONS:  # To refuse the new one would shut out probes too.
                min(idle, key=lambda each: each._idle_since).transport.abort()

    def _is_idle(self) -> bool:
        """No request is under way, though the headers of one may have begun to arrive."""
        return not self.transport.is_closing() and (self.cycle is None or self.cycle.response_complete)

    def on_response_complete(self) -> None:
        self._idle_since = time.monotonic()
        super().on_response_complete()

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes and self._header_bytes > MAX_HEADER_BYTES:
            self.send_400_response(f"The headers are over the limit of {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()
