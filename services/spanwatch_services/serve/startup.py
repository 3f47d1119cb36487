"""Gets the server its model. Only labeling needs one, so the server starts while Redis or Kafka is away."""

import threading
from collections.abc import Callable
from functools import partial

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import RedisOutage
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.logs import log
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.serve.committed_pin import committed_pin
from spanwatch_services.settings.settings import Settings

RETRY_REDIS_SECONDS = 2
RETRY_KAFKA_SECONDS = 30


def start_model(model: LiveModel, settings: Settings, connect: Callable[[], Cluster]) -> None:
    """The pin comes first, so that no request gets a snapshot that it was meant to keep out."""
    if not settings.model:
        _recall_pin(model, connect, log.warning)
    _start(model)


def _recall_pin(model: LiveModel, connect: Callable[[], Cluster], report: Callable[..., None]) -> None:
    try:
        model.remember(committed_pin(connect()))
    except SpanwatchError as error:
        report("%s. Until Kafka answers, a pin that Redis has lost is not obeyed", error)
        _later(RETRY_KAFKA_SECONDS, partial(_recall_pin, model, connect, log.debug))


def _start(model: LiveModel) -> None:
    try:
        model.start(threading.Event())
    except RedisOutage as outage:
        log.warning("%s; nothing can be labeled until it answers, unless you give --model", outage)
        _later(RETRY_REDIS_SECONDS, partial(_start, model))


def _later(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
