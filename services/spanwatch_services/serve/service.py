"""Puts `spanwatch serve` together."""

import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.logs import log
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.serve import openapi
from spanwatch_services.serve.batches import ROLE
from spanwatch_services.serve.endpoints import Labels, Logs, Masks
from spanwatch_services.serve.review import ReviewSource
from spanwatch_services.serve.startup import start_model
from spanwatch_services.serve.story_routes import story_routes
from spanwatch_services.settings.settings import Settings
from spanwatch_services.teaching.routes import teaching_routes
from spanwatch_services.teaching.session import Session
from spanwatch_services.web import server
from spanwatch_services.web.app import App, page_routes
from spanwatch_services.web.limits import Limits
from spanwatch_services.web.responses import json_response
from spanwatch_services.worker import health, metrics


def run(settings: Settings) -> None:
    bound = server.bind(settings.host, settings.port, settings.token)
    model, listening = LiveModel(settings, ROLE), threading.Event()
    connect = cache(partial(Cluster, settings))  # Kafka is not contacted until it is needed.
    needs_model = not (settings.logs or settings.mask_without_model)

    def problem() -> str | None:
        if not listening.is_set():
            return "starting"
        return model.problem() if needs_model else None

    def on_listening() -> None:
        listening.set()
        metrics.ACTIVE.labels(ROLE).set(1)
        log.info("serving on %s", server.url(bound))

    metrics.BUILD.labels(ROLE, version("spanwatch"), settings.name).set(1)
    metrics.READY.labels(ROLE).set_function(lambda: problem() is None)
    if settings.metrics_port:  # As the workers do, so that Prometheus needs no token.
        probes: dict[str, health.Probe] = {"/livez": lambda: None, "/readyz": problem}
        health.serve(settings.metrics_host, settings.metrics_port, probes)
    if needs_model:
        start_model(model, settings, connect)
    server.run(_application(settings, model, connect, problem), bound, on_listening)


def _application(
    settings: Settings, model: LiveModel, connect: Callable[[], Cluster], problem: health.Probe
) -> App:
    description = openapi.description(settings)

    async def describe(request: Request) -> Response:
        return json_response(description)

    public = [
        Route("/livez", partial(_probe, lambda: None)),
        Route("/readyz", partial(_probe, problem)),
        Route("/openapi.json", describe),
    ]
    private = [
        Route("/v1/label", Labels(settings, model).post, methods=["POST"]),
        Route("/v1/mask", Masks(settings, model).post, methods=["POST"]),
        Route("/v1/logs", Logs(settings).post, methods=["POST"]),
        Route("/metrics", _metrics),
    ]
    if settings.pages:
        public += page_routes({"/review": "teach.html", "/stories": "stories.html"})
        private += teaching_routes(Session(ReviewSource(settings, model, connect)))
        private += story_routes(settings, connect)
    return App(public, private, settings.token, Limits(settings.max_request_bytes, settings.max_requests))


async def _probe(problem: health.Probe, request: Request) -> Response:
    found = problem()
    return PlainTextResponse(f"{found or 'ok'}\n", 503 if found else 200)


async def _metrics(request: Request) -> Response:
    return Response(generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})
