"""The services at a steady pace: latency, a large model's swaps, and accuracy through Kafka."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import msgspec
import numpy as np
import redis

from benchmarks.bench import Bench, scores, take, trained
from benchmarks.cluster import Deployment, wait_for
from benchmarks.data import texts
from benchmarks.data.records import LabeledSet, joined, messages
from benchmarks.measure import header, number, peak_bytes, percent, row, spread
from benchmarks.sections.services import RECORDS
from spanwatch import Model
from spanwatch.labeling.evaluation import score
from spanwatch.records import Span, TrainingRecord
from spanwatch_services.local.processes import wait_until

_RATE = 1_000  # Records a second.
_SECONDS = 10
_COUNTERS = 2_000_000
_LESSON = 30  # Records that teach a new label.


class _Answer(msgspec.Struct, gc=False):
    id: int
    spans: list[Span]
    snapshot: str


class _Traffic:
    """Sends records at `_RATE`, and notes when each one's committed answer can be read."""

    def __init__(self, site: Deployment) -> None:
        self.probe: str | None = None  # If set, every tenth record has this text.
        self.labels_seen: dict[str, float] = {}
        self.answers: list[tuple[float, float, str]] = []  # When it was due, when it came, and the snapshot.
        self._site = site
        # Its own, because a flush of the site's producer would never end while this traffic flows through it.
        self._producer = site.new_producer({"linger.ms": 1})
        self._texts = [record.string for record in take(texts.orders(1), 20_000)]

    @contextmanager
    def flowing(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=[stop])
        thread.start()
        try:
            wait_until(lambda: len(self.answers) > 3 * _RATE, "labeled records")
            self.answers.clear()
            yield
        finally:
            stop.set()
            thread.join()
            self._producer.flush()

    def _run(self, stop: threading.Event) -> None:
        topic, decode = self._site.topic("test"), msgspec.json.Decoder(_Answer).decode
        with self._site.reading("labeled") as consumer:
            began, sent = time.monotonic(), 0
            while not stop.is_set():
                while sent < _RATE * (time.monotonic() - began):
                    text = (
                        self.probe if self.probe and sent % 10 == 0 else self._texts[sent % len(self._texts)]
                    )
                    self._producer.produce(topic, msgspec.json.encode({"id": sent, "text": text}))
                    sent += 1
                for message in consumer.consume(1_000, 0.002):
                    answer, now = decode(message.value() or b""), time.monotonic()
                    self.answers.append((began + answer.id / _RATE, now, answer.snapshot))
                    for span in answer.spans:
                        self.labels_seen.setdefault(span.label, now)

    def take_figures(self) -> tuple[float, float, float, float, int]:
        """Since the last call, in ms: the median, p99, the worst, the longest silence; then the swaps."""
        answers, self.answers = self.answers, []
        due, came, snapshots = zip(*answers, strict=True)
        middle, p99, worst = np.percentile(np.subtract(came, due), [50, 99, 100]) * 1e3
        return middle, p99, worst, 1e3 * np.diff(came).max(), len(set(snapshots)) - 1


def latency(bench: Bench) -> None:
    """Latency at 1,000 records/s, also while a model of 2 million counters changes."""
    model, padding = large_model(), _with_unique_ids(seed=2)
    with Deployment(bench.servers) as site, redis.Redis.from_url(bench.servers.redis.url) as store:
        site.run("model", "import", bench.saved(model), "--redis", bench.servers.redis.url)
        trainer, classifier = (site.start(service).wait_ready() for service in ("trainer", "classifier"))
        traffic, quiet, busy, delays, blocked = _Traffic(site), [], [], [], []
        store.config_set("latency-monitor-threshold", 1)
        with traffic.flowing():
            for _ in range(bench.runs):
                time.sleep(_SECONDS)
                quiet.append(traffic.take_figures())
            for run in range(bench.runs):
                store.execute_command("LATENCY", "RESET")
                delays.append(_teach_while_learning(site, traffic, padding, run))
                busy.append(traffic.take_figures())
                events = store.execute_command("LATENCY", "LATEST")
                blocked.append(max((event[3] for event in events), default=0))
        sizes = [trainer.metric("spanwatch_published_bytes"), trainer.metric("spanwatch_model_state_bytes")]
        sizes += peak_bytes(trainer.pid), peak_bytes(classifier.pid)
        publishing = trainer.metric("spanwatch_publish_seconds")
    header(
        f"Milliseconds from producing to a committed answer, at {_RATE:,} records/s.",
        *("Model", "Median", "p99", "Worst", "Longest silence", "Swaps in a run"),
    )
    row("At rest", *map(spread, zip(*quiet, strict=True)))
    row("Learning 100 records/s", *map(spread, zip(*busy, strict=True)))
    header(f"The same model, of {model.counters:,} counters, while it learns.", "", "Measured")
    row("From teaching a new label to its first span", spread(delays, " s"))
    row("Redis's longest block, by its latency monitor", spread(blocked, " ms"))
    row("Making and publishing a snapshot", f"{number(publishing)} s")
    names = "Snapshot", "Counters in Redis", "Trainer's peak memory", "Classifier's peak memory"
    for name, size in zip(names, sizes, strict=True):
        row(name, f"{number(size / 1e6)} MB")


def _teach_while_learning(
    site: Deployment, traffic: _Traffic, padding: Iterator[TrainingRecord], run: int
) -> float:
    """Seconds until a new label shows. It is taught amid a steady stream, at another moment in each run."""
    label, cue, rng = f"new{run}", f"ticket{texts.vocabulary(run + 1)[run]}", random.Random(run)
    lesson = [
        joined([(f"open {cue} ", None), (f"#{rng.randrange(10**6)}", label), (" now", None)])
        for _ in range(_LESSON + 1)
    ]
    traffic.probe, taught_at = str(lesson.pop().string), 0.0
    for tenth in count():
        if tenth == 30 + 7 * (run % 5):
            taught_at = time.monotonic()
            site.send("training", messages(lesson, labeled=True))
        site.send("training", messages(take(padding, 10), labeled=True))
        time.sleep(0.1)
        if tenth >= 10 * _SECONDS and label in traffic.labels_seen:
            break
        if tenth > 100 * _SECONDS:
            raise TimeoutError("the new label did not show")
    return traffic.labels_seen[label] - taught_at


def large_model() -> Model:
    model, records = Model(), _with_unique_ids(seed=0)
    while model.counters < _COUNTERS:
        model.learn_batch(take(records, 1_000))
    return model


def _with_unique_ids(seed: int) -> Iterator[TrainingRecord]:
    rng = random.Random(seed)
    for record in texts.orders(seed):
        ids = " ".join("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(3))
        yield TrainingRecord(f"{record.string} {ids}", record.spans)


def service_accuracy(bench: Bench) -> None:
    """A trainer and a classifier beside `train` and `label`."""
    header(
        "Accuracy through the services, in percent.",
        *("Set", "From files", "Backlog", "Trickle", "Trainer killed halfway"),
    )
    for data in bench.sets:
        figures = [_through_services(bench, data, way) for way in ("backlog", "trickle", "killed")]
        row(data.name, *map(percent, [scores(trained(data), data.test)[data.measure], *figures]))


def _through_services(bench: Bench, data: LabeledSet, way: str) -> float:
    lessons = list(messages(data.train, labeled=True))
    with Deployment(bench.servers) as site:
        if way == "backlog":
            site.send("training", lessons)
        # A short session lets the restarted trainer take over soon.
        trainer = site.start("trainer", "--tokens", data.tokens, "-X", "session.timeout.ms=2000")
        classifier = site.start("classifier")
        if way != "backlog":
            trainer.wait_ready()
            step = -(-len(lessons) // 100)
            for turn, at in enumerate(range(0, len(lessons), step)):
                site.send("training", lessons[at : at + step])
                time.sleep(0.04)
                if way == "killed" and turn == 50:
                    wait_for([trainer], RECORDS, 1)
                    trainer.kill()
                    trainer.start()
        wait_for([classifier], "spanwatch_snapshot_records", trained(data).records)
        site.send("test", messages(data.test, labeled=False))
        wait_for([classifier], RECORDS, len(data.test))
        found: dict[int, list[Span]] = {}
        with site.reading("labeled") as consumer:
            while len(found) < len(data.test):
                for message in consumer.consume(10_000, 0.1):
                    answer = msgspec.json.decode(message.value() or b"", type=_Answer)
                    found[answer.id] = answer.spans
    return score((record.spans for record in data.test), (found[n] for n in sorted(found)))[data.measure]
