"""A page's requests: each calls a function that may block, with the members of its JSON body."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanwatch_services.web.responses import Refusal, json_response


class Action(NamedTuple):
    function: Callable[..., Any]
    arguments: type[msgspec.Struct]


def action_routes(prefix: str, actions: Mapping[str, Action], lock: asyncio.Lock) -> list[Route]:
    """The functions run in threads, one at a time under `lock`."""
    return [
        Route(f"{prefix}/{name}", partial(_call, action, lock), methods=["POST"])
        for name, action in actions.items()
    ]


async def _call(action: Action, lock: asyncio.Lock, request: Request) -> Response:
    try:
        arguments = msgspec.json.decode(await request.body(), type=action.arguments)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, "bad_request", f"the body can't be used: {error}") from None
    async with lock:
        return json_response(await run_in_threadpool(action.function, **msgspec.structs.asdict(arguments)))
