"""The stories page's requests, under /api/stories."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.serve.stories import MAX_ALERTS, Stories
from spanwatch_services.serve.topic_tail import TopicTail
from spanwatch_services.settings.settings import Settings
from spanwatch_services.web.responses import json_response


def story_routes(settings: Settings, connect: Callable[[], Cluster]) -> list[Route]:
    topic = settings.topic("events")
    stories, one_at_a_time = Stories(TopicTail(connect, topic, MAX_ALERTS)), asyncio.Lock()

    def page() -> dict[str, Any]:
        return {"topic": topic, "stories": stories.latest(time.time()), "mutes": []}

    async def show(request: Request) -> Response:
        async with one_at_a_time:
            return json_response(await run_in_threadpool(page))

    return [Route("/api/stories/list", show, methods=["POST"])]
