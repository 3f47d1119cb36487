"""The services' throughput on a real Kafka and Redis, from a backlog."""

import json
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec

from benchmarks.bench import Bench, mstream1, take, trained
from benchmarks.cluster import Deployment, cpu_seconds_of, frozen, total, wait_for
from benchmarks.data import logs, texts
from benchmarks.data.records import LabeledSet, messages, recombined
from benchmarks.measure import command_cost, cpu_seconds, header, median, peak_bytes, ratios, row, spread
from benchmarks.peers.crf import Crf
from benchmarks.sections.files import training_rate
from spanwatch_services.local.workers import Worker

RECORDS = "spanwatch_records_total"
_BACKLOG = 300_000
_MASKED_BACKLOG = 40_000
_LOG_BACKLOG = 100_000
_CRF_BACKLOG = 4_000
_LEARNED_LENGTH = 3_000_000
_GRACE_SECONDS = 2


class Rates(NamedTuple):
    """Records per second of the workers' CPU time, of the servers' CPU time, and of the clock."""

    cpu: float
    servers_cpu: float
    wall: float
    peak_bytes: float


def work_off(
    site: Deployment, workers: Sequence[Worker], role: str, backlog: list[bytes], then: Callable[[], None]
) -> Rates:
    """`then` waits for whatever must follow the last record's commit."""
    goal = total(workers, RECORDS) + len(backlog)
    groups = [worker.pid for worker in workers], [server.pid for server in site.servers]
    with frozen(workers):
        site.send(role, backlog)
        before, began = [cpu_seconds_of(*pids) for pids in groups], time.time()
    wait_for(workers, RECORDS, goal)
    then()
    cpu, servers_cpu = (cpu_seconds_of(*pids) - earlier for pids, earlier in zip(groups, before, strict=True))
    wall = max(worker.metric("spanwatch_last_commit_timestamp_seconds") for worker in workers) - began
    if total(workers, "spanwatch_dead_letters_total"):
        raise RuntimeError(f"records were refused:\n{workers[0].log}")
    peak = max(peak_bytes(worker.pid) for worker in workers)
    return Rates(len(backlog) / cpu, len(backlog) / servers_cpu, len(backlog) / wall, peak)


def classifier(bench: Bench) -> None:
    """One and two transactional classifiers beside a bare copy loop, and that loop with CRFsuite in it."""
    stream = mstream1()
    data = LabeledSet("mstream1", take(stream, 18_000), [])
    model = bench.saved(trained(data))
    peer = bench.batch_crf(data._replace(train=data.train[:2_000]))  # A smaller CRF is no slower.
    backlog = list(messages(take(stream, _BACKLOG), labeled=False))
    with (
        Deployment(bench.servers) as plain,
        Deployment(bench.servers) as one,
        Deployment(bench.servers) as two,
    ):
        plain.send("test", backlog)
        loop_rate(plain, _BACKLOG, None)  # The broker's own compiler needs warming up.
        measurements = []
        for site, size in ((one, 1), (two, 2)):
            workers = [site.start("classifier", "--model", model).wait_ready() for _ in range(size)]
            wait_for(workers, "spanwatch_active", size)
            measurements.append(partial(work_off, site, workers, "test", backlog, lambda: None))
            measurements[-1]()
        bare, with_crf, single, double = bench.in_turn(
            partial(loop_rate, plain, _BACKLOG, None),
            partial(loop_rate, plain, _CRF_BACKLOG, partial(_labeled, peer)),
            *measurements,
        )
    header(
        f"A backlog of {_BACKLOG:,} MStream1 records.",
        *("", "Records per CPU second", "Share of the bare loop", "Ratio to CRFsuite's"),
        *("Records per second", "Broker's CPU per record", "Peak memory"),
    )
    row("Bare copy loop", spread(bare), *[""] * 5)
    row("The loop with CRFsuite", spread(with_crf), *[""] * 5)
    for name, runs in (("One classifier", single), ("Two classifiers", double)):
        cpu, servers_cpu, wall, peak = zip(*runs, strict=True)
        row(
            *(name, spread(cpu), share(cpu, bare), spread(ratios(cpu, with_crf), "x"), spread(wall)),
            *(median((1e6 / rate for rate in servers_cpu), " µs"), median((p / 1e6 for p in peak), " MB")),
        )
    row(
        "Two beside one",
        "",
        "",
        "",
        spread(ratios((r.wall for r in double), (r.wall for r in single)), "x"),
        "",
        "",
    )


def masking_classifier(bench: Bench) -> None:
    """A classifier that masks, with no model, beside a bare copy loop."""
    backlog = list(messages(take(texts.logs(), _MASKED_BACKLOG), labeled=False))
    _beside_bare_loop(bench, backlog, "One masking classifier", "--mask-without-model")


def log_classifier(bench: Bench) -> None:
    """A classifier of raw log lines, which has seen them once, beside a bare copy loop."""
    backlog = [each.line.encode() for each in logs.generated(_LOG_BACKLOG)]
    _beside_bare_loop(bench, backlog, "One classifier of logs", "--logs")


def _beside_bare_loop(bench: Bench, backlog: list[bytes], name: str, flag: str) -> None:
    with Deployment(bench.servers) as plain, Deployment(bench.servers) as site:
        plain.send("test", backlog)
        workers = [site.start("classifier", flag).wait_ready()]
        wait_for(workers, "spanwatch_active", 1)
        measurements = (
            partial(loop_rate, plain, len(backlog), None),
            lambda: work_off(site, workers, "test", backlog, lambda: None).cpu,
        )
        for warm_up in measurements:
            warm_up()
        bare, ours = bench.in_turn(*measurements)
    header(
        f"A backlog of {len(backlog):,} log lines.", "", "Records per CPU second", "Share of the bare loop"
    )
    row("Bare copy loop", spread(bare), "")
    row(name, spread(ours), share(ours, bare))


def _labeled(peer: Crf, value: bytes) -> bytes:
    record = msgspec.json.decode(value)
    return msgspec.json.encode(record | {"spans": peer.label(record["symbols"])})


def loop_rate(site: Deployment, records: int, work: Callable[[Any], bytes] | None) -> float:
    """The least that a Python client can do: no group, no transaction, no commit."""
    producer, topic = site.new_producer(), site.topic("labeled")

    def loop() -> None:
        left = records
        while left:
            batch = consumer.consume(min(left, 2_000), 1)
            for message in batch:
                producer.produce(topic, work(message.value()) if work else message.value(), message.key())
            producer.poll(0)
            left -= len(batch)
        producer.flush()

    with site.reading("test") as consumer:
        return records / cpu_seconds(loop)


def trainer(bench: Bench) -> None:
    """One trainer beside `spanwatch train`."""
    _header("A new trainer's backlog, up to the snapshot of its last record", "Records", "`train`")
    for data in bench.sets:
        records = recombined(data.train, _LEARNED_LENGTH)
        backlog = list(messages(records, labeled=True))
        runs = bench.in_turn(
            partial(training_rate, bench, data, records), partial(_train, bench, data.tokens, backlog)
        )
        _row(data.name, len(backlog), *runs)


def _train(bench: Bench, tokens: str, backlog: list[bytes]) -> Rates:
    with Deployment(bench.servers) as site:
        worker = site.start("trainer", "--tokens", tokens).wait_ready()
        wait_for([worker], "spanwatch_active", 1)

        def published() -> None:
            wait_for([worker], "spanwatch_model_records", len(backlog))
            wait_for([worker], "spanwatch_published_bytes", 1)

        return work_off(site, [worker], "training", backlog, published)


def detector(bench: Bench) -> None:
    """One detector beside `spanwatch events`."""
    _header(
        "A new detector's backlog in four partitions, up to its last daily frame", "Documents", "`events`"
    )
    for name, backlog in bench.document_sets():
        file = bench.file("documents.jsonl", backlog)
        costs, rates = bench.in_turn(
            partial(command_cost, ["events", "--frame", "1d"], file), partial(_detect, bench, backlog)
        )
        _row(name, len(backlog), [len(backlog) / cost.cpu for cost in costs], rates)


def _detect(bench: Bench, backlog: list[bytes]) -> Rates:
    # A frame that holds only the last document or two stays open.
    last = datetime.fromisoformat(json.loads(backlog[-10])["time"]).timestamp()
    with Deployment(bench.servers) as site:
        worker = site.start("detector", "--frame", "1d", "--grace", f"{_GRACE_SECONDS}s").wait_ready()
        wait_for([worker], "spanwatch_active", 1)

        def closed() -> None:
            time.sleep(_GRACE_SECONDS)  # The last frame takes that long, and each question costs the worker.
            wait_for([worker], "spanwatch_frame_end_timestamp_seconds", last)

        return work_off(site, [worker], "documents", backlog, closed)


def _header(work: str, unit: str, command: str) -> None:
    header(
        f"{work}, in {unit.lower()} per CPU second.",
        *("Set", unit, command, "Service", "Share", "Servers' CPU for each", "Peak memory"),
    )


def _row(name: str, size: int, command: list[float], service: list[Rates]) -> None:
    cpu, servers_cpu, _, peak = zip(*service, strict=True)
    row(
        *(name, size, median(command), median(cpu), share(cpu, command)),
        *(median((1e6 / rate for rate in servers_cpu), " µs"), median((p / 1e6 for p in peak), " MB")),
    )


def share(ours: Sequence[float], theirs: Sequence[float]) -> str:
    return spread((round(100 * ratio) for ratio in ratios(ours, theirs)), "%")
