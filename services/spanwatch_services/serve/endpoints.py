"""The paths under /v1."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product

from starlette.requests import Request
from starlette.responses import Response

from spanwatch.labeling import Model, Snapshot
from spanwatch.parsing.parser import Parser
from spanwatch.records import UnlabeledRecord
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.serve.batches import Batcher, Job
from spanwatch_services.settings.settings import Settings
from spanwatch_services.web.responses import Refusal, json_response, unavailable

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Labels:
    """`POST /v1/label`: what a classifier would write for each record."""

    def __init__(self, settings: Settings, model: LiveModel) -> None:
        self._settings = settings
        self._model = model
        self._batchers = {flags: Batcher(self._job(*flags)) for flags in product((False, True), repeat=2)}
        for value in (b'{"text":"warm up"}', b'{"symbols":["warm","up"]}'):
            Model().snapshot().label_records(Parser(packed=True).unlabeled_batch([value]).records)

    async def post(self, request: Request) -> Response:
        chosen = flags_of(request, confidence=self._settings.confidence, fields=self._settings.fields)
        if chosen["fields"] and self._settings.redact:
            raise Refusal(400, "bad_query", "fields would quote the text, which the setting redact forbids")
        batcher = self._batchers[chosen["confidence"], chosen["fields"]]
        return json_response(await batcher.answer(await request.body()))

    def _job(self, confidence: bool, fields: bool) -> Job:
        keep_text = not self._settings.redact
        parser = Parser(self._settings.input_fields(), adds_fields=fields, keep_text=keep_text, packed=True)
        return Job(parser.unlabeled_batch, partial(self._label, confidence, fields))

    def _label(self, confidence: bool, fields: bool, records: Sequence[UnlabeledRecord]) -> Iterable[bytes]:
        snapshot = current_snapshot(self._model)
        return snapshot.label_records(records, confidence, fields=fields, text=not self._settings.redact)


def current_snapshot(model: LiveModel) -> Snapshot:
    if model.snapshot is None:
        raise unavailable("no_model", "there is no model yet: teach the trainer, or give `serve` a --model")
    return model.snapshot


def flags_of(request: Request, **defaults: bool) -> dict[str, bool]:
    """The defaults, with what the query string changes."""
    if not request.scope["query_string"]:
        return defaults
    for name, value in request.query_params.items():
        if name not in defaults or value.lower() not in _FLAGS:
            takes = f"only {' and '.join(defaults)}, as true or false" if defaults else "nothing"
            raise Refusal(400, "bad_query", f"the query string takes {takes}")
        defaults[name] = _FLAGS[value.lower()]
    return defaults
