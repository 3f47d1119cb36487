"""The classifier: labels records with the current snapshot. It keeps no state, so any number can run."""

import threading
from collections.abc import Callable, Iterable, Sequence, Set

import numpy as np
from confluent_kafka import Message
from numpy.typing import ArrayLike
from prometheus_client import Counter

from spanwatch.labeling import Labeled, Model, Snapshot
from spanwatch.parsing.parser import Parser
from spanwatch.records import UnlabeledRecord
from spanwatch_services.classifier.streams import with_topic_as_stream
from spanwatch_services.kafka.outputs import PerRecordOutputs, Result
from spanwatch_services.model_store import pins
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec, output_codec
from spanwatch_services.worker.service import Batch, Service, Takeover, parse_messages

SPANS = Counter("spanwatch_spans", "Spans found", ["label"])
TOKENS = Counter("spanwatch_tokens", "Tokens labeled")
UNSEEN_TOKENS = Counter("spanwatch_unseen_tokens", "Tokens labeled that training never saw")
REVIEWS = Counter("spanwatch_review_records", "Records copied to the review topic")

# Labeled at once. With a quarter of this, short records take a tenth longer; more would only take memory.
_SLICE_BYTES = 2**19


class Classifier(Service):
    role = "classifier"
    reads = "test"
    linger = 0.02
    batch_seconds = 0.5

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.writes = ("labeled", "review") if settings.review_below else ("labeled",)
        self._input = input_codec(settings, self.reads)
        self._codecs = {role: output_codec(settings, role) for role in self.writes}
        self._parser = Parser(
            settings.input_fields(), adds_fields=settings.fields, keep_text=not settings.redact, packed=True
        )
        self._confidence = settings.confidence or settings.review_below > 0
        self._model = LiveModel(settings, self.role)

    def start(self, stop: threading.Event) -> None:
        self._model.start(stop)
        for value in (b'{"text":"warm up"}', b'{"symbols":["warm","up"]}'):
            self._label(Model().snapshot(), Parser(packed=True).unlabeled_batch([value]).records)

    def resume(self, takeover: Takeover) -> Offsets:
        commands = takeover.last_commands() if self._model.follows_redis else ""
        self._model.remember(pins.latest_pin([*takeover.offset_metadata, commands]))
        return takeover.committed

    def paused(self, partitions: Set[int]) -> Set[int]:
        return partitions if self._model.snapshot is None else frozenset()

    def process(self, batch: Batch) -> Result:
        self.offset_metadata = pins.to_offset_metadata(self._model.pin)
        result, snapshot = Result(), self._model.snapshot
        for messages in batch.slices_of_bytes(_SLICE_BYTES):
            records, sources, dead_letters = parse_messages(
                messages, self._input, self._parser.unlabeled_batch
            )
            result.dead_letters += dead_letters
            if records:
                self._add_records(result, snapshot, records, sources)
        return result

    def problem(self) -> str | None:
        return self._model.problem()

    def _label(self, snapshot: Snapshot, records: Sequence[UnlabeledRecord]) -> Labeled:
        settings = self.settings
        return snapshot.label_records(
            records, self._confidence, fields=settings.fields, text=not settings.redact
        )

    def _add_records(
        self,
        result: Result,
        snapshot: Snapshot | None,
        records: Sequence[UnlabeledRecord],
        sources: Sequence[Message],
    ) -> None:
        assert snapshot is not None
        labeled = self._label(snapshot, records)
        for label, count in labeled.span_counts().items():
            SPANS.labels(label).inc(count)
        TOKENS.inc(labeled.tokens)
        UNSEEN_TOKENS.inc(labeled.unseen_tokens)
        result.per_record += self._outputs(labeled, sources, lambda: labeled.lowest_confidence)

    def _outputs(
        self, lines: Iterable[bytes], sources: Sequence[Message], lowest_confidence: Callable[[], ArrayLike]
    ) -> list[PerRecordOutputs]:
        """Every line for the labeled topic, and the doubtful ones for review."""
        settings = self.settings
        if settings.topic_as_stream:
            lines = list(with_topic_as_stream(lines, sources, settings.stream_field))
        outputs = [
            PerRecordOutputs(settings.topic("labeled"), self._codecs["labeled"].encode(lines), sources)
        ]
        if settings.review_below:
            values = list(lines)
            doubtful = np.flatnonzero(np.less(lowest_confidence(), settings.review_below)).tolist()
            copies = self._codecs["review"].encode([values[index] for index in doubtful])
            outputs.append(
                PerRecordOutputs(settings.topic("review"), copies, [sources[index] for index in doubtful])
            )
            REVIEWS.inc(len(doubtful))
        return outputs
