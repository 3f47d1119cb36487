"""The paths under /v1."""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import product

from starlette.requests import Request
from starlette.responses import Response

from spanwatch.errors import BadRecord
from spanwatch.labeling import Model, Snapshot
from spanwatch.log_templates import LogParser
from spanwatch.parsing.parser import Parsed, Parser, accepted
from spanwatch.records import UnlabeledRecord
from spanwatch_services.log_parsers import make_parser
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.model_store.template_store import live_parser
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

    def _label(self, confidence: bool, fields: bool, records: Sequence[UnlabeledRecord]) -> Parsed[bytes]:
        snapshot = current_snapshot(self._model)
        labeled = snapshot.label_records(records, confidence, fields=fields, text=not self._settings.redact)
        return Parsed(list(labeled), {})


class Masks:
    """`POST /v1/mask`. While there is no model it refuses, since it would mask less than it does later."""

    def __init__(self, settings: Settings, model: LiveModel) -> None:
        self._model = model
        self._uses_model = not settings.mask_without_model
        self._masker = lru_cache(2)(settings.masker)
        self._masker(None).mask("warm up")
        parse = Parser(settings.input_fields()).unlabeled_batch
        self._batchers = {flag: Batcher(Job(parse, partial(self._mask, flag))) for flag in (False, True)}

    async def post(self, request: Request) -> Response:
        batcher = self._batchers[flags_of(request, model=self._uses_model)["model"]]
        return json_response(await batcher.answer(await request.body()))

    def _mask(self, with_model: bool, records: Sequence[UnlabeledRecord]) -> Parsed[bytes]:
        snapshot = current_snapshot(self._model, "; ?model=false masks without one") if with_model else None
        masked = self._masker(snapshot).mask_parsed(records)
        return Parsed(masked.lines, masked.refused)


class Logs:
    """`POST /v1/logs`: each text is one log entry, unrelated to those around it."""

    def __init__(self, settings: Settings) -> None:
        LogParser().parse(["warm up"])
        self._settings = settings
        # Shared templates are fetched on first use, so that the server starts while Redis is away.
        self._parser = None if settings.logs else make_parser(settings, settings.templates)
        self._lock = threading.Lock()
        parse = partial(_parse_texts, Parser(settings.input_fields()))
        self._batcher = Batcher(Job(parse, self._parse_entries, can_wait=True))

    async def post(self, request: Request) -> Response:
        flags_of(request)
        return json_response(await self._batcher.answer(await request.body()))

    def _parse_entries(self, records: Sequence[UnlabeledRecord]) -> Parsed[bytes]:
        with self._lock:
            self._parser = self._parser or live_parser(self._settings)
            self._parser.start_log(in_order=False)  # A time with no year is judged by the present.
            lines = self._parser.parse_json([str(record.string) for record in records])
        return Parsed(lines.splitlines(), {})


def _parse_texts(parser: Parser, values: Sequence[bytes]) -> Parsed[UnlabeledRecord]:
    """Refuses lists of symbols too."""
    records, refused = parser.unlabeled_batch(values)
    texts = []
    for index, record in zip(accepted(range(len(values)), refused), records, strict=True):
        if isinstance(record.string, str):
            texts.append(record)
        else:
            refused[index] = BadRecord("wrong_type", "the record has symbols, and a log entry is a text")
    return Parsed(texts, refused)


def current_snapshot(model: LiveModel, advice: str = "") -> Snapshot:
    snapshot = model.snapshot
    if snapshot is None:
        raise unavailable("no_model", f"there is no model yet: teach one, or serve a model file{advice}")
    return snapshot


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
