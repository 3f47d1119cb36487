"""Puts `spanwatch teach` together."""

import os
import socket
import sys
import threading
import webbrowser

from spanwatch_services.settings.groups.http import HttpSettings
from spanwatch_services.teaching.routes import teaching_routes
from spanwatch_services.teaching.session import Session
from spanwatch_services.teaching.source import TeachingSource
from spanwatch_services.terminal.display import counted, note
from spanwatch_services.web import server
from spanwatch_services.web.app import App, page_routes
from spanwatch_services.web.limits import Limits


def run(source: TeachingSource, bound: socket.socket, token: str | None) -> None:
    limits = Limits(HttpSettings.max_request_bytes, HttpSettings.max_requests)
    app = App(page_routes({"/": "teach.html"}), teaching_routes(Session(source)), token, limits)

    def on_listening() -> None:
        note(f"teach at {server.url(bound)} and press Ctrl-C when you are done")
        if sys.stderr.isatty() and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[server.url(bound)], daemon=True).start()

    server.run(app, bound, on_listening)
    note(f"{source.writes} holds {counted(len(source.examples), 'example')}")


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
