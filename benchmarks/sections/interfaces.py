"""Masks, word lists and log templates through the library, the command line and the classifier."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchmarks.bench import Bench, orders
from benchmarks.data import logs, texts
from benchmarks.data.records import recombined, strings
from benchmarks.measure import command_cost, cpu_seconds, header, median, row
from spanwatch import LogParser, Masker, Model
from spanwatch_services.classifier.log_service import LogClassifier
from spanwatch_services.classifier.masking import MaskingClassifier
from spanwatch_services.classifier.service import Classifier
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.service import Batch, Service

_SIZES = 200, 30_000
_BATCH = 2_000
_LIST_ENTRIES = 20_000


class _Job(NamedTuple):
    name: str
    strings: list[str]
    messages: list[bytes]
    library: Callable[[list[str]], object]
    command: list[Any]
    service: Service


class _Message(NamedTuple):
    """What a classifier reads of a Kafka message."""

    content: bytes

    def value(self) -> bytes:
        return self.content

    def key(self) -> None:
        return None

    def headers(self) -> None:
        return None


def interfaces(bench: Bench) -> None:
    """`mask`, word lists and `logs` through each interface, on small and large input."""
    header("Records per CPU second.", "Job", "Records", "Library", "Command", "Classifier, with no broker")
    for job in _jobs(bench):
        job.service.start(threading.Event())
        for size in _SIZES:
            messages = list(map(_Message, job.messages[:size]))
            in_process = (
                partial(_in_batches, job.library, job.strings[:size]),
                partial(_in_batches, partial(_process, job.service), messages),
            )
            for warm_up in in_process:
                warm_up()
            library, service, command = bench.in_turn(
                *(partial(cpu_seconds, run) for run in in_process),
                partial(_command_seconds, job.command, bench.file("input", job.messages[:size])),
            )
            row(job.name, size, *(median(size / s for s in runs) for runs in (library, command, service)))


def _jobs(bench: Bench) -> list[_Job]:
    data = orders()
    plain = list(map(str, strings(recombined(data.test, 100 * max(_SIZES)))))
    as_json = [msgspec.json.encode({"text": text}) for text in plain]
    masking = MaskingClassifier(Settings(mask_without_model=True))

    model = Model(lists={"place": texts.vocabulary(_LIST_ENTRIES)})
    model.learn_batch(data.train)
    saved = bench.saved(model)
    labeling = Classifier(Settings(model=saved))

    lines = [each.line for each in logs.generated(max(_SIZES))]
    learner, templates = LogParser(), bench.scratch / "known.templates"
    learner.parse(lines)
    learner.save(templates)
    parser = LogParser.from_bytes(learner.to_bytes(), frozen=True)
    command = ["logs", "--templates", templates, "--frozen"]
    parsing = LogClassifier(Settings(logs=True, templates=templates, frozen=True))
    return [
        _Job("Masks", plain, as_json, Masker().mask_batch, ["mask"], masking),
        _Job("Labels, with a word list", plain, as_json, model.label_batch, ["label", saved], labeling),
        _Job("Logs of known templates", lines, list(map(str.encode, lines)), parser.parse, command, parsing),
    ]


def _in_batches(work: Callable[[list[Any]], object], records: list[Any]) -> None:
    for start in range(0, len(records), _BATCH):
        work(records[start : start + _BATCH])


def _process(service: Service, messages: list[Any]) -> None:
    result = service.process(Batch(messages, {}, {}))
    if sum(len(list(outputs.values)) for outputs in result.per_record) != len(messages):
        raise RuntimeError("the classifier did not answer every message")


def _command_seconds(arguments: list[Any], file: Path) -> float:
    return command_cost(arguments, file).cpu
