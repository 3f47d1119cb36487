"""The cost of many labels, of small jobs and of the other commands, and the gain from all cores."""

import os
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgspec

import spanwatch
from benchmarks.bench import Bench, orders, scores, take, trained
from benchmarks.cluster import Deployment
from benchmarks.data import texts
from benchmarks.data.records import LabeledSet, recombined, strings
from benchmarks.measure import (
    command_cost,
    cpu_seconds,
    header,
    median,
    number,
    output_of,
    percent,
    ratios,
    row,
    spread,
)
from benchmarks.sections.live import large_model
from spanwatch import Model
from spanwatch.labeling import Snapshot
from spanwatch_services.local.workers import SPANWATCH, clean_environment

_LESSONS = 200  # That `model.learn` is timed on in each run.


def labels(bench: Bench) -> None:
    """Cost with 3, 30 and 300 labels, and with deep nesting."""
    header("CPU microseconds per token, through the library.", "Records", "Learning", "Labeling", "F1")
    streams = [(f"{count} labels", texts.many_labels(count), 15_000) for count in (3, 30, 300)]
    streams += [(f"Nested {depth} deep", texts.nested(depth), 30_000 // depth) for depth in (2, 8, 32)]
    trained(orders(100, 0)).label("warm up")
    for name, stream, size in streams:
        data = LabeledSet(name, take(stream, size), take(stream, size))
        model, inputs = trained(data), strings(data.test)
        f1, tokens = scores(model, data.test[:1_000])["f1"], size * len(str(inputs[0]).split())
        runs = bench.in_turn(
            partial(cpu_seconds, trained, data), partial(cpu_seconds, model.label_batch, inputs)
        )
        row(name, *(spread(1e6 * seconds / tokens for seconds in run) for run in runs), percent(f1))


def cores(bench: Bench) -> None:
    """`spanwatch label` on all cores: its gain, its order and its memory."""
    header(
        f"`label` on one core and on {len(os.sched_getaffinity(0))}, in records per second of the clock.",
        *("Set", "Records", "One core", "All cores", "Gain", "Peak memory", "With a tenth of the records"),
    )
    for data in bench.text_sets:
        records, arguments = recombined(data.test, 12_000_000), ["label", bench.saved(trained(data))]
        file = bench.records_file("large", records, labeled=False)
        tenth = bench.records_file("small", records[: len(records) // 10], labeled=False)
        one, every = bench.in_turn(
            *(partial(command_cost, arguments, file, alone) for alone in (True, False))
        )
        with output_of(file).open("rb") as lines:
            if [msgspec.json.decode(line)["id"] for line in lines] != list(range(len(records))):
                raise RuntimeError("the output is out of order")
        slow, fast = ([len(records) / cost.wall for cost in costs] for costs in (one, every))
        row(
            *(data.name, len(records), median(slow), median(fast), spread(ratios(fast, slow), "x")),
            *(median([c.peak_bytes / 1e6], " MB") for c in (every[0], command_cost(arguments, tenth, False))),
        )


def small_jobs(bench: Bench) -> None:
    """One short string, `--help`, a small `label` and `train`, and loading a model."""
    header("Small jobs, by the clock.", "", "Measured")

    def report(name: str, job: Callable[[], object], unit: str, calls: int = 1) -> None:
        job()
        scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit] / calls
        times = timeit.repeat(job, "gc.enable()", number=1, repeat=2 * bench.runs + 1)
        row(name, spread((scale * seconds for seconds in times), f" {unit}"))

    data = orders()
    model, inputs = trained(data), strings(data.test)
    name = f"`model.label` of one string of {sum(map(len, inputs)) // len(inputs)} characters"
    report(name, lambda: sum(len(model.label(text)) for text in inputs), "µs", len(inputs))
    confident = partial(model.label, confidence=True)
    report("With confidence", lambda: sum(len(confident(text)) for text in inputs), "µs", len(inputs))
    learner, lessons = trained(data), cycle(data.test)

    def learn_some() -> None:
        for lesson in islice(lessons, _LESSONS):
            learner.learn(lesson.string, lesson.spans)

    report("`model.learn` of one record", learn_some, "µs", _LESSONS)
    report("`spanwatch --help`", partial(_run, "--help"), "s")
    file = bench.records_file("few", data.test[:10], labeled=False)
    report("`spanwatch label` of 10 records", partial(_run, "label", bench.saved(model), file), "s")
    file, out = bench.records_file("few", data.train[:10], labeled=True), bench.scratch / "few.model"
    report("`spanwatch train` of 10 records", partial(_run, "train", file, "--out", out), "s")
    for loaded in (model, large_model()):
        path, snapshot = bench.saved(loaded), loaded.snapshot().to_bytes()
        size = f"{loaded.counters:,} counters"
        report(f"`Model.load`, {size}", partial(Model.load, path), "ms")
        report(f"`Model.load` and a first label, {size}", partial(_load_and_label, path), "ms")
        report(f"`Snapshot.from_bytes`, {size}", partial(Snapshot.from_bytes, snapshot), "ms")


def _load_and_label(path: Path) -> None:
    Model.load(path).label("a")


def first_run(bench: Bench) -> None:
    """Compiling the kernels with an empty cache, and starting workers on portable ones, as the image does."""
    library = bench.scratch / "library"
    shutil.copytree(
        Path(spanwatch.__file__).parent, library / "spanwatch", ignore=shutil.ignore_patterns("*.nb?")
    )
    env = {"PYTHONPATH": os.pathsep.join([str(library), *sys.path]), "NUMBA_CACHE_LOCATOR_CLASSES": ""}
    model = bench.scratch / "first.model"
    records = bench.records_file("few", orders(3, 0).train, labeled=True)
    log = bench.file("first.log", [b"2024-03-07 09:05:01 INFO served in 55 ms"])
    documents = bench.file("documents.jsonl", texts.documents(3_000, 15, days=6))

    header("The first runs after installing, one after another.", "Command", "CPU seconds")
    for title, arguments, cache in (
        ("`train` on three records", ["train", records, "--out", model], "first"),
        ("`label`", ["label", model, records], "first"),
        ("`logs`", ["logs", log], "first"),
        ("`events`", ["events", documents, "--frame", "1d"], "first"),
        ("In place of all those, `compile --portable`", ["compile", "--portable"], "empty"),
    ):
        began = _cpu_seconds_of_children()
        _run(*arguments, **env, NUMBA_CACHE_DIR=str(bench.scratch / cache))
        row(title, number(_cpu_seconds_of_children() - began))

    header("New workers, with portable kernels and an empty cache.", "Worker", "Seconds until it is ready")
    env["NUMBA_CACHE_DIR"] = str(bench.scratch / "empty")
    with Deployment(bench.servers) as deployment:
        deployment.send("training", records.read_bytes().splitlines())
        for service in ("trainer", "classifier", "detector"):
            started = time.monotonic()
            deployment.start(service, env=env).wait_ready()
            row(service, number(time.monotonic() - started))


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _run(*arguments: object, **env: str) -> str:
    command = [*SPANWATCH, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(env), check=True, capture_output=True, text=True
    ).stderr


def commands(bench: Bench) -> None:
    """`evaluate`, `send` and `reuse`."""
    header("Other commands, per CPU second.", "", "Records", "Megabytes")

    def report(name: str, file: Path, records: int, measure: Callable[[], float]) -> None:
        (runs,) = bench.in_turn(measure)
        megabytes = file.stat().st_size / 1e6
        row(
            name,
            spread(records / seconds for seconds in runs),
            median(megabytes / seconds for seconds in runs),
        )

    def command(name: str, arguments: list[Any], file: Path, records: int) -> None:
        report(name, file, records, lambda: command_cost(arguments, file).net_cpu)

    data = orders()
    records = recombined(data.test, 2_500_000)
    labeled = bench.records_file("labeled", records, labeled=True)
    command("`evaluate`", ["evaluate", bench.saved(trained(data))], labeled, len(records))
    with Deployment(bench.servers) as site:
        command("`send training`", ["send", *site.flags, "training"], labeled, len(records))
        unlabeled = bench.records_file("unlabeled", records, labeled=False)
        command("`send test`", ["send", *site.flags, "test"], unlabeled, len(records))
    articles = texts.documents(4_000, 250, days=30)
    command(
        "`reuse`, documents of 250 words", ["reuse"], bench.file("articles.jsonl", articles), len(articles)
    )
