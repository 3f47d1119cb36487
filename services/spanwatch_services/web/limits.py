"""How much the server takes on at once. What is past a limit is refused at once, and never queued."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from spanwatch_services.web.access import Headers
from spanwatch_services.web.responses import Refusal, unavailable

BODY_SECONDS = 30
LARGEST_REQUESTS_AT_ONCE = 16


class Limits:
    """Counts the requests under way and the bytes of their bodies. Only the event loop uses it."""

    def __init__(self, max_request_bytes: int, max_requests: int) -> None:
        self._max_request_bytes = max_request_bytes
        self._max_requests = max_requests
        self._requests = 0
        self._bytes = 0

    async def admit(
        self, headers: Headers, receive: Receive, handle: Callable[[Receive], Awaitable[None]]
    ) -> None:
        """Read the whole body, and hand it to `handle`. Raises Refusal."""
        if self._requests >= self._max_requests:
            raise unavailable("busy", f"the limit of {self._max_requests:,} requests at once is reached")
        self._check_size(int(headers.get(b"content-length", 0)))
        chunks: list[bytes] = []

        async def whole_body() -> Message:
            return {"type": "http.request", "body": b"".join(chunks)}

        self._requests += 1
        try:
            await self._read(receive, chunks)
            await handle(whole_body)
        finally:
            self._requests -= 1
            self._bytes -= sum(map(len, chunks))

    async def _read(self, receive: Receive, chunks: list[bytes]) -> None:
        size, more = 0, True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    chunk, more = message["body"], message["more_body"]
                    chunks.append(chunk)
                    size += len(chunk)
                    self._bytes += len(chunk)
                    self._check_size(size)
        except TimeoutError:
            late = f"the body did not arrive within {BODY_SECONDS} s"
            raise Refusal(408, "timeout", late, {"Connection": "close"}) from None

    def _check_size(self, size: int) -> None:
        if size > self._max_request_bytes:
            limit = f"{self._max_request_bytes:,} bytes (max_request_bytes)"
            raise Refusal(413, "too_large", f"the body is over the limit of {limit}; split it")
        if self._bytes > LARGEST_REQUESTS_AT_ONCE * self._max_request_bytes:
            raise unavailable("busy", "too many large requests are under way")
