"""The teaching page's requests, under /api/teaching."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanwatch.records import SpanTuple
from spanwatch_services.teaching.session import Session
from spanwatch_services.web.responses import json_body, json_response


class _Next(msgspec.Struct):
    skipped_too: bool = False


class _Open(msgspec.Struct):
    key: str


class _Save(msgspec.Struct):
    key: str
    spans: list[SpanTuple] | None
    previous: list[SpanTuple] | None


class _Search(msgspec.Struct):
    query: str


def teaching_routes(session: Session) -> list[Route]:
    """Each but `curve` answers with its `result`, and with the `progress` after it."""
    one_at_a_time = asyncio.Lock()

    def act(action: Callable[..., Any], arguments: msgspec.Struct) -> dict[str, Any]:
        session.source.refresh()
        return {"result": action(**msgspec.structs.asdict(arguments)), "progress": session.progress()}

    async def post(action: Callable[..., Any], kind: type[msgspec.Struct], request: Request) -> Response:
        arguments = await json_body(request, kind)
        async with one_at_a_time:
            return json_response(await run_in_threadpool(act, action, arguments))

    async def curve(request: Request) -> Response:
        """Asked for apart, so that the next record never waits for it."""
        async with one_at_a_time:
            examples = list(session.source.examples.values())
        return json_response(await run_in_threadpool(session.source.curve, examples))

    return [
        Route("/api/teaching/curve", curve, methods=["POST"]),
        Route("/api/teaching/next", partial(post, session.next, _Next), methods=["POST"]),
        Route("/api/teaching/open", partial(post, session.open, _Open), methods=["POST"]),
        Route("/api/teaching/save", partial(post, session.save, _Save), methods=["POST"]),
        Route("/api/teaching/search", partial(post, session.search, _Search), methods=["POST"]),
    ]
