"""The demo's chapters on labels: a trainer learns while two classifiers label with what it has learned."""

import itertools
import time
from collections.abc import Sequence

import msgspec
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch.formats.labeled.markers import unmark
from spanwatch.labeling.evaluation import Score
from spanwatch.parsing.parser import encode
from spanwatch.records import Span, String, TrainingRecord
from spanwatch_services.demo.deployment import Feed, Servers
from spanwatch_services.demo.narrator import Narrator, Outcome
from spanwatch_services.demo.orders import LATE_LABEL, order_messages
from spanwatch_services.terminal.display import colored_spans
from spanwatch_services.terminal.score import print_score

_LATE_EXAMPLES = [
    "use code [SAVE10](coupon) on the [desk lamp](product)",
    "apply coupon [SPRING25](coupon) to the [rug](product)",
    "is code [WELCOME15](coupon) good for the [teapot](product)?",
]
_LATE_QUESTION = "please use code WINTER30 on the tent"


class _Labeled(msgspec.Struct):
    id: int
    spans: list[Span]


class ScoreChapter:
    title = "Teach your labels, and score them"
    route = "examples > trainer > Redis > two classifiers"

    def __init__(self, servers: Servers, training: list[TrainingRecord], test: list[TrainingRecord]) -> None:
        self._deployment = deployment = servers.deployment()
        self._training_records, self._test_records = training, test
        self._trainer = deployment.start_worker("trainer", "--max-f1-drop", "1")  # We wait for each snapshot.
        self._classifiers = [deployment.start_worker("classifier") for _ in range(2)]
        # Corrections depend on order, so one partition gives the same model as `spanwatch train`.
        self._training = Feed(deployment, "training", partitions=1)
        self._test = Feed(deployment, "test")
        self._output = deployment.follow("labeled")
        self._answers: dict[int, list[Span]] = {}  # By id, which is the position in the order of sending.

    def run(self, narrator: Narrator) -> Outcome:
        summary = self._learning_curve(narrator).summary()
        narrator.say("By label:")
        print_score(summary)
        return Outcome(
            "Labels",
            f"F1 {100 * summary['f1']:.1f} on {summary['records']:,} test records,"
            f" after one pass over {self._learned():,}",
        )

    def _learning_curve(self, narrator: Narrator) -> Score:
        """Teaches 10 records, then 100 and so on, and scores each model. Returns the last score."""
        training, test = self._training_records, self._test_records
        narrator.say(f"Marked examples stream in. The classifiers' score on {len(test):,} other texts:")
        counts = itertools.takewhile(lambda count: count < len(training), (10**n for n in itertools.count(1)))
        for count in [*counts, len(training)]:
            narrator.status(f"Teaching {count:,} examples")
            self._teach(training[self._training.queued : count])
            score = Score()
            for record, found in zip(test, self._label([each.string for each in test]), strict=True):
                score.add(record.spans, found)
            narrator.show(Text(f"{count:>9,} examples   F1 {100 * score.summary()['f1']:5.1f}"))
        return score

    def _teach(self, records: Sequence[TrainingRecord]) -> None:
        """Returns when both classifiers have a snapshot that has learned the records."""

        def is_in_use() -> bool:
            self._training.pump(done=int(self._trainer.metric("spanwatch_records_total")))
            return (
                self._training.done == self._training.queued
                and not self._trainer.metric("spanwatch_model_unpublished_seconds")
                and all(c.metric("spanwatch_snapshot_records") == self._learned() for c in self._classifiers)
            )

        self._training.add([encode(record)] for record in records)
        self._deployment.wait_until(is_in_use, "the classifiers to get the new snapshot")

    def _learned(self) -> int:
        """The records in the last snapshot."""
        return int(self._trainer.metric("spanwatch_model_records"))

    def _label(self, strings: Sequence[String]) -> list[list[Span]]:
        def is_answered() -> bool:
            self._test.pump(done=len(self._answers))
            for message in self._output.read(10_000):
                self._keep(msgspec.json.decode(message.value() or b"", type=_Labeled))
            return len(self._answers) == self._test.queued

        self._deployment.wait_for_workers(*self._classifiers)
        first = self._test.queued
        self._test.add(
            [msgspec.json.encode({"id": number, "text" if isinstance(string, str) else "symbols": string})]
            for number, string in enumerate(strings, first)
        )
        self._deployment.wait_until(is_answered, "the classifiers")
        return [self._answers[number] for number in range(first, self._test.queued)]

    def _keep(self, answer: _Labeled) -> None:
        if answer.id in self._answers and self._deployment.settings.delivery == "exactly-once":
            raise SpanwatchError("a test record came back more than once")
        self._answers[answer.id] = answer.spans


class TeachingChapter(ScoreChapter):
    title = "Teach labels of your own, while the classifiers run"

    def __init__(self, servers: Servers) -> None:
        super().__init__(servers, _orders(seed=1, count=1000), _orders(seed=2, count=500))

    def run(self, narrator: Narrator) -> Outcome:
        self._learning_curve(narrator)
        narrator.show(Text("These are invented messages about orders. Real text is harder.", "dim"))
        narrator.pause(0.2)
        narrator.status("Teaching a new label")
        narrator.say(f'Nobody has taught the label "{LATE_LABEL}", so they get this one wrong:')
        narrator.show(colored_spans(_LATE_QUESTION, self._label([_LATE_QUESTION])[0]))
        narrator.pause(0.2)
        examples = [TrainingRecord(*unmark(example)) for example in _LATE_EXAMPLES]
        narrator.say("Three examples go to the trainer:")
        narrator.show(*(colored_spans(example.string, example.spans) for example in examples))
        began = time.monotonic()
        self._teach(examples)
        (found,) = self._label([_LATE_QUESTION])
        seconds = time.monotonic() - began
        narrator.say(f"{seconds:.1f} s later, with no restart:")
        narrator.show(colored_spans(_LATE_QUESTION, found))
        narrator.pause(0.3)
        if not any(span.label == LATE_LABEL for span in found):  # As can happen with --paper or --tokens.
            return Outcome("Labels", f'three examples were too few to teach "{LATE_LABEL}"')
        return Outcome("Labels", f'"{LATE_LABEL}" taught by 3 examples, and in use {seconds:.1f} s later')


def _orders(seed: int, count: int) -> list[TrainingRecord]:
    return [
        TrainingRecord(message["text"], msgspec.convert(message["spans"], list[Span]))
        for message in itertools.islice(order_messages(seed, coupons=False), count)
    ]
