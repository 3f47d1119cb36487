"""Teaching under `serve`: records from the review topic, and examples to the training topic.

Kafka holds all of the state. A record counts as reviewed when the training topic has an example of it from
this page, so a restart loses nothing, and replicas agree.
"""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.labeling import Snapshot
from spanwatch.parsing.parser import Parser
from spanwatch.picking.sampling import MAX_STRING_LENGTH, key_of
from spanwatch.records import TrainingRecord
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.delivery import Sender
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.serve.topic_tail import TopicTail
from spanwatch_services.settings.settings import Settings
from spanwatch_services.teaching.curves import Point, running_curve
from spanwatch_services.teaching.examples import Example, Record
from spanwatch_services.worker.codecs import decode_messages, input_codec

MAX_RECORDS = 5_000
TRAINING_OFFSETS = 200_000
NEW_RECORDS_SECONDS = 10  # New records make the session rebuild its picker, so they are not taken more often.
_FROM_PAGE = b"review:"  # How the keys of our training messages begin.


class ReviewSource:
    def __init__(self, settings: Settings, model: LiveModel, connect: Callable[[], Cluster]) -> None:
        self.reads, self.writes = settings.topic("review"), settings.topic("training")
        self.records: dict[str, Record] = {}
        self.examples: dict[str, Example] = {}
        self._connect = connect
        self._review = TopicTail(connect, self.reads, MAX_RECORDS)
        self._training = TopicTail(connect, self.writes, TRAINING_OFFSETS)
        self._model = model
        self._parser = Parser(settings.input_fields())
        self._codec = input_codec(settings, "review")
        self._sender: Sender | None = None
        self._next_look = 0.0

    def refresh(self) -> None:
        for message in self._training.new_messages():
            if (message.key() or b"").startswith(_FROM_PAGE):
                with suppress(BadRecord):
                    self._note(Example.decode(message.value() or b""))
        if time.monotonic() >= self._next_look or self.records.keys() <= self.examples.keys():
            self._take_new_records()
            self._next_look = time.monotonic() + NEW_RECORDS_SECONDS

    def snapshot(self) -> Snapshot | None:
        return self._model.snapshot

    def save(self, key: str, example: Example | None) -> None:
        changes = [example] if example else []
        if old := self.examples.get(key):
            changes.insert(0, old._replace(retract=True))
        sender = self._sender = self._sender or Sender(self._connect(), [self.writes])
        try:
            for change in changes:  # On one partition, since a retraction must follow its record.
                sender.produce(self.writes, change.encode(), _FROM_PAGE + key.encode(), partition=0)
            sender.flush()
        except SpanwatchError:
            self._sender = None
            raise
        for change in changes:
            self._note(change)

    def curve(self, examples: Sequence[Example]) -> list[Point]:
        return running_curve(examples)

    def _note(self, example: Example) -> None:
        key = key_of(example.record.string)
        self.examples.pop(key, None)
        if not example.retract:
            self.examples[key] = example

    def _take_new_records(self) -> None:
        new = {}
        for message in self._review.new_messages():
            with suppress(BadRecord):  # Anyone can write to a topic.
                record = self._parser.training(*decode_messages(self._codec, [message]))
                if len(record.string) <= MAX_STRING_LENGTH and not _is_masked(record):
                    new[key_of(record.string)] = Record(record.string, record.id)
        if new:
            self.records = dict(list((self.records | new).items())[-MAX_RECORDS:])


def _is_masked(record: TrainingRecord) -> bool:
    """Teaching what a masking classifier wrote would teach the model its own placeholders."""
    return any(re.fullmatch(f"<{re.escape(span.label)}(_[a-z]+)?>", span.text or "") for span in record.spans)
