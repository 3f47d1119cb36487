"""The way of every request: access, limits, its handler, and one form for all errors."""

import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from prometheus_client import Counter, Histogram
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from spanwatch import reports
from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch_services.web.access import check_request
from spanwatch_services.web.limits import Limits
from spanwatch_services.web.responses import Refusal, unavailable

REQUESTS = Counter("spanwatch_http_requests", "HTTP requests answered", ["path", "status"])
SECONDS = Histogram(
    "spanwatch_http_request_seconds",
    "Time from a request's headers to its answer",
    ["path"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10),
)

STATIC = Path(__file__).with_name("static")
_REPORT_STYLE = Path(reports.__file__).with_name("templates") / "page.css"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_EVERY_ANSWER = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"  # So that no text can be assigned as HTML.
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
}


class App:
    """An ASGI application. `public` routes tell nothing of users' data, and pass no check or limit."""

    def __init__(
        self, public: Sequence[Route], private: Sequence[Route], token: str | None, limits: Limits
    ) -> None:
        self._router = Router([*private, *public], redirect_slashes=False)
        self._public = {route.path for route in public}
        self._known = self._public | {route.path for route in private}
        self._token = token
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500
        scope["app"] = self  # The router then raises its 404 and 405, and does not answer in plain text.

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = message["headers"] + _EVERY_ANSWER
            await send(message)

        try:
            await self._handle(scope, receive, answer)
        except (Refusal, HTTPException, SpanwatchError) as error:
            await _refusal(error).response()(scope, receive, answer)
        except ClientDisconnect:
            status = 499  # As nginx counts it.
        finally:
            requests, seconds = _series(scope["path"] if scope["path"] in self._known else "other", status)
            requests.inc()
            seconds.observe(time.perf_counter() - began)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in self._public:
            await self._router(scope, receive, send)
            return
        headers = dict(scope["headers"])
        check_request(headers, self._token)
        await self._limits.admit(headers, receive, partial(self._router, scope, send=send))


@cache
def _series(path: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(path, status), SECONDS.labels(path)


def _refusal(error: Refusal | HTTPException | SpanwatchError) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException():
            words = error.detail.lower()
            return Refusal(error.status_code, words.replace(" ", "_"), words, error.headers)
        case BadRecord():
            return Refusal(400, error.reason, error.message)
        case _:  # Such as a full disk, or a broker that is away.
            return unavailable("unavailable", str(error))


def page_routes(pages: dict[str, str]) -> list[Route]:
    """Each path with its HTML file, and the scripts and styles that pages load."""
    assets = [file for file in STATIC.iterdir() if file.suffix in (".css", ".js", ".svg")] + [_REPORT_STYLE]
    files = {path: STATIC / name for path, name in pages.items()}
    files |= {f"/static/{file.name}": file for file in assets}
    return [Route(path, partial(_static_file, file)) for path, file in files.items()]


async def _static_file(path: Path, request: Request) -> Response:
    return Response(path.read_bytes(), headers=_PAGE_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
