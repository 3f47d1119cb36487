"""Checks of the model and the log templates, in files and in Redis."""

from collections.abc import Iterator
from itertools import chain

from spanwatch.errors import SpanwatchError
from spanwatch_services.check_results import CheckResult, guarded
from spanwatch_services.log_parsers import load_parser
from spanwatch_services.model_store.model_files import load_snapshot
from spanwatch_services.model_store.pins import latest_pin, latest_replacement, lost_snapshot
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.redis_checks import durability, write_rights
from spanwatch_services.model_store.snapshot_store import CATALOG, Pin, SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.model_store.template_store import TemplateStore
from spanwatch_services.settings.settings import Settings
from spanwatch_services.trainer.recovery import check_options, lost_replacement


def check_model_file(settings: Settings) -> Iterator[CheckResult]:
    assert settings.model is not None
    yield CheckResult(
        "ok", f"{settings.model} holds a model of {load_snapshot(settings.model).records:,} records"
    )


def check_templates(settings: Settings) -> Iterator[CheckResult]:
    if settings.templates:
        count = len(load_parser(settings.templates).templates())
        yield CheckResult("ok", f"{settings.templates} holds {count:,} log templates")
    if not (settings.templates and settings.frozen):
        storage = Storage(settings)
        count = len(TemplateStore(storage).read_all())
        yield CheckResult("ok", f"Redis at {storage.address} holds {count:,} log templates")
        yield from durability(storage)


def check_redis(
    settings: Settings, services: list[str], offset_metadata: dict[str, list[str]]
) -> Iterator[CheckResult]:
    storage = Storage(settings)
    storage.get(CATALOG)
    yield CheckResult("ok", f"Redis at {storage.address} answers")
    pin = latest_pin(chain.from_iterable(offset_metadata.values()))
    yield from guarded(_snapshot, SnapshotStore(storage), pin)
    if "trainer" in services:
        yield from guarded(durability, storage)
        yield from guarded(write_rights, storage)
        state = StateStore(storage)
        model = state.read()
        check_options(settings, state.head)
        seen, commanded = (
            latest_replacement(offset_metadata.get(who, ())) for who in ("trainer", "commands")
        )
        if problem := lost_replacement(state.head, seen, commanded):
            raise SpanwatchError(problem)
        yield CheckResult("ok", f"the counters hold {model.records if model else 0:,} records")


def _snapshot(store: SnapshotStore, pin: Pin) -> Iterator[CheckResult]:
    catalog = store.catalog()
    wanted = catalog.wanted()
    if pin.id and catalog.decided < pin.decided:
        yield CheckResult(
            "problem", f"Redis has lost the pin on {pin.id}; start the trainer, which writes it back"
        )
    elif wanted is None and catalog.pinned:
        yield CheckResult("problem", lost_snapshot(catalog.pinned))
    elif wanted is None:
        yield CheckResult("ok", "there is no snapshot yet, so classifiers will wait for a trainer")
    elif catalog.pinned:
        yield CheckResult(
            "warning", f"classifiers are pinned to {store.load(wanted).id}, and ignore new training"
        )
    else:
        yield CheckResult("ok", f"snapshot {store.load(wanted).id} loads")
