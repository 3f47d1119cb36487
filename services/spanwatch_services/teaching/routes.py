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
from spanwatch_services.web.actions import Action, action_routes
from spanwatch_services.web.responses import json_response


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

    def act(method: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
        session.source.refresh()
        return {"result": method(**arguments), "progress": session.progress()}

    async def curve(request: Request) -> Response:
        """It runs outside the lock, so that the next record never waits for it."""
        async with one_at_a_time:
            examples = list(session.source.examples.values())
        return json_response(await run_in_threadpool(session.source.curve, examples))

    actions = {
        "next": Action(partial(act, session.next), _Next),
        "open": Action(partial(act, session.open), _Open),
        "save": Action(partial(act, session.save), _Save),
        "search": Action(partial(act, session.search), _Search),
    }
    routes = action_routes("/api/teaching", actions, one_at_a_time)
    return [*routes, Route("/api/teaching/curve", curve, methods=["POST"])]
