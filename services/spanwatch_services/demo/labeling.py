"""The demo's first half: teach a model while test strings are labeled, then score it."""

import itertools
import json
import time
from collections import Counter, deque
from typing import NamedTuple

import msgspec
from rich.console import Console, RenderableType
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch.labeling.evaluation import Score, score, span_tuples
from spanwatch.parsing.parser import encode
from spanwatch.records import Span, TrainingRecord
from spanwatch_services.demo import screen
from spanwatch_services.demo.deployment import Deployment, Feed
from spanwatch_services.demo.orders import LATE_LABEL, order_messages
from spanwatch_services.local.workers import Worker
from spanwatch_services.terminal import display
from spanwatch_services.terminal.score import print_score

SAMPLES_PER_STEP = 8
RECENT_RECORDS = 60


class LabelingData(NamedTuple):
    training: list[TrainingRecord]
    test: list[TrainingRecord]
    late_label: str | None = None  # One that the start of `training` lacks.


def generated_records() -> LabelingData:
    def records(seed: int, count: int, coupons: bool) -> list[TrainingRecord]:
        return [
            TrainingRecord(message["text"], msgspec.convert(message["spans"], list[Span]))
            for message in itertools.islice(order_messages(seed, coupons), count)
        ]

    return LabelingData(records(1, 400, False) + records(2, 4600, True), records(3, 2000, True), LATE_LABEL)


class _Labeled(msgspec.Struct):
    id: int
    spans: list[Span]


class LabelingScenario:
    """Samples of the test set are labeled while teaching goes on. The whole set follows, for the score.

    A test message's id is its index in the order of sending.
    """

    def __init__(self, deployment: Deployment, data: LabelingData) -> None:
        self._deployment, self._data = deployment, data
        self._trainer = deployment.start_worker("trainer")
        # Corrections depend on order, so one partition gives the same model as `spanwatch train`.
        self._training = Feed(deployment, "training", partitions=1)
        self._test = Feed(deployment, "test")
        self._output = deployment.follow("labeled")
        self._classifiers: list[Worker] = []
        self._truths: list[TrainingRecord] = []
        self._answers: Counter[int] = Counter()
        self._first_scored: int | None = None
        self._score = Score()
        self._recent: deque[tuple[TrainingRecord, list[Span]]] = deque(maxlen=RECENT_RECORDS)
        self._shown: deque[Text] = deque(maxlen=50)
        self._shown_at = 0.0
        self._curve: list[tuple[float, float]] = []
        self._late_taught_at: float | None = None
        self._late_seconds: float | None = None

    def waiting_for(self) -> str | None:
        """Takes the next step of starting up. Classifiers start last, to find the kernels compiled."""
        if not self._classifiers:
            if not self._trainer.metric("spanwatch_last_loop_timestamp_seconds"):
                return "the trainer"
            self._classifiers = [self._deployment.start_worker("classifier") for _ in range(2)]
        if not all(each.ready and each.metric("spanwatch_active") for each in self._classifiers):
            self._teach(self._deployment.refused + 1)  # A classifier is not ready without a first model.
            return "two classifiers to share the test topic"
        return None

    def step(self, progress: float) -> bool:
        """Sends what is due, from 0 to 1 of the way through the demo. True when all is done."""
        training, test = self._data.training, self._data.test
        # Teaching speeds up geometrically, since accuracy climbs with the logarithm of the records.
        self._teach(round(len(training) ** progress))
        if self._first_scored is None:
            if self._has_final_model():
                self._first_scored = len(self._truths)
                self._send_tests(test)
            elif len(self._truths) - len(self._answers) < 4 * SAMPLES_PER_STEP:
                self._send_tests([test[(len(self._truths) + n) % len(test)] for n in range(SAMPLES_PER_STEP)])
        self._test.pump(done=len(self._answers))
        self._collect(progress)
        return self._first_scored is not None and len(self._answers) == len(self._truths)

    def _teach(self, count: int) -> None:
        records = self._data.training[self._training.queued : count]
        self._training.add([encode(record)] for record in records)
        if not self._late_taught_at and any(self._has_late_label(record.spans) for record in records):
            self._late_taught_at = time.monotonic()
        self._training.pump(done=int(self._trainer.metric("spanwatch_records_total")))

    def _has_final_model(self) -> bool:
        if self._training.done < len(self._data.training):
            return False
        if self._trainer.metric("spanwatch_model_unpublished_seconds"):
            return False
        return all(each.metric("spanwatch_snapshot_records") == self._learned() for each in self._classifiers)

    def _learned(self) -> int:
        """The records in the last snapshot."""
        return int(self._trainer.metric("spanwatch_model_records"))

    def _send_tests(self, records: list[TrainingRecord]) -> None:
        self._test.add(
            [
                json.dumps(
                    {"id": number, "text" if isinstance(r.string, str) else "symbols": r.string}
                ).encode()
            ]
            for number, r in enumerate(records, len(self._truths))
        )
        self._truths += records

    def _collect(self, progress: float) -> None:
        messages = self._output.read(10_000)
        for message in messages:
            labeled = msgspec.json.decode(message.value() or b"", type=_Labeled)
            self._answers[labeled.id] += 1
            truth = self._truths[labeled.id]
            self._recent.append((truth, labeled.spans))
            if (
                self._first_scored is not None
                and labeled.id >= self._first_scored
                and self._answers[labeled.id] == 1
            ):
                self._score.add(truth.spans, labeled.spans)
            if self._late_taught_at and not self._late_seconds and self._has_late_label(labeled.spans):
                self._late_seconds = time.monotonic() - self._late_taught_at
        if messages:
            truths, founds = zip(*self._recent, strict=True)
            self._curve.append((progress, score([truth.spans for truth in truths], founds)["f1"]))
            if time.monotonic() > self._shown_at + 0.6:  # No faster than one can read.
                self._shown_at = time.monotonic()
                self._shown.append(_line(*self._recent[-1]))

    def _has_late_label(self, spans: list[Span]) -> bool:
        return any(span.label == self._data.late_label for span in spans)

    def status(self) -> str:
        f1 = f", F1 {100 * self._curve[-1][1]:.1f}" if self._curve else ""
        return f"{self._training.done:,} taught, {len(self._answers):,} labeled{f1}"

    def view(self, width: int, height: int) -> RenderableType:
        f1 = self._curve[-1][1] if self._curve else 0
        head = [
            screen.gauge(
                "Taught",
                self._training.done / len(self._data.training),
                f"{self._training.done:,} records",
                width,
            ),
            screen.curve("F1", self._curve, f"{100 * f1:.1f} on unseen text", width),
            Text(self._late_news(), "italic"),
        ]
        return screen.panel("Labeling", head, self._shown, height)

    def _late_news(self) -> str:
        label = self._data.late_label
        if self._late_seconds:
            return f'The label "{label}" was in use {self._late_seconds:.1f} s after its first example.'
        if self._late_taught_at:
            return f'Now teaching a new label, "{label}".'
        return f'Nobody has taught the label "{label}" yet.' if label else ""

    def report(self, console: Console) -> None:
        summary = self._score.summary()
        repeats = self._answers.total() - len(self._answers)
        shares = " and ".join(f"{each.metric('spanwatch_records_total'):,.0f}" for each in self._classifiers)
        how = f"{repeats:,} of them twice" if repeats else "each once"
        if (
            repeats
            and not self._deployment.built_in_broker
            and self._deployment.settings.delivery == "exactly-once"
        ):
            raise SpanwatchError(f"{repeats:,} test records came back more than once")
        print_score(summary)
        console.print(
            f"\nF1 {100 * summary['f1']:.1f} on {summary['records']:,} test records, "
            f"after one pass over {self._learned():,} training records.",
            style="bold",
        )
        console.print(f"All {len(self._truths):,} records came back, {how}, from two classifiers ({shares}).")
        if self._late_seconds:
            console.print(self._late_news())
        if self._data.late_label:
            console.print("Generated text is easy. To score yours, give --train and --test.", style="dim")


def _line(truth: TrainingRecord, found: list[Span]) -> Text:
    verdict = ("✓ ", "green") if span_tuples(found) == span_tuples(truth.spans) else ("✗ ", "red")
    return Text.assemble(verdict, display.colored_spans(truth.string, found))
