"""The stories page's requests, under /api/stories."""

import asyncio
import time
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import msgspec
from starlette.routing import Route

from spanwatch_services.detector.mutes import MuteTopic
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.serve.stories import MAX_ALERTS, StoryFeed
from spanwatch_services.serve.topic_tail import TopicTail
from spanwatch_services.settings.settings import Settings
from spanwatch_services.web.actions import Action, action_routes
from spanwatch_services.worker.codecs import input_codec


class _List(msgspec.Struct):
    pass


class _Mute(msgspec.Struct):
    phrase: str
    seconds: Annotated[float, msgspec.Meta(gt=0)] | None = None


class _Unmute(msgspec.Struct):
    phrase: str


class _Page:
    """Each action answers with all that the page shows."""

    def __init__(self, settings: Settings, connect: Callable[[], Cluster]) -> None:
        self._topic = topic = settings.topic("events")
        self._connect = connect
        self._stories = StoryFeed(TopicTail(connect, topic, MAX_ALERTS), input_codec(settings, "events"))

    def show(self) -> dict[str, Any]:
        stories = self._stories.latest(time.time())
        return {"topic": self._topic, "stories": stories, "mutes": self._mutes.in_force()}

    def mute(self, phrase: str, seconds: float | None) -> dict[str, Any]:
        self._mutes.add(phrase, seconds)
        return self.show()

    def unmute(self, phrase: str) -> dict[str, Any]:
        self._mutes.remove(phrase)
        return self.show()

    @cached_property
    def _mutes(self) -> MuteTopic:
        return MuteTopic(self._connect())


def story_routes(settings: Settings, connect: Callable[[], Cluster]) -> list[Route]:
    page = _Page(settings, connect)
    actions = {
        "list": Action(page.show, _List),
        "mute": Action(page.mute, _Mute),
        "unmute": Action(page.unmute, _Unmute),
    }
    return action_routes("/api/stories", actions, asyncio.Lock())
