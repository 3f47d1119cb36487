"""JSON answers, and the refusal that any handler may raise."""

from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.responses import Response


class Refusal(Exception):
    """A request that is not served. `reason` is a short name for programs, and `details` join the answer."""

    def __init__(
        self, status: int, reason: str, message: str, headers: Mapping[str, str] | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": message, "reason": reason, **details}
        self.headers = headers

    def response(self) -> Response:
        return Response(msgspec.json.encode(self.body), self.status, self.headers, "application/json")


def unavailable(reason: str, message: str) -> Refusal:
    """The same request may succeed in a moment."""
    return Refusal(503, reason, message, {"Retry-After": "1"})


def json_response(value: Any) -> Response:
    """`value` may be bytes that are JSON already."""
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return Response(body, media_type="application/json")
