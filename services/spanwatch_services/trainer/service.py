"""The trainer: folds labeled records into counters, commits them to Redis with their offsets, and
publishes snapshots. One is active and any others stand by."""

import threading
from collections.abc import Iterable
from functools import partial

from confluent_kafka import Message
from msgspec.structs import replace
from prometheus_client import REGISTRY

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Model, warm_up
from spanwatch.parsing.parser import Parser
from spanwatch.records import TrainingRecord
from spanwatch_services.errors import Outage
from spanwatch_services.kafka.dead_letters import DeadLetter
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.kafka.reader import position_of
from spanwatch_services.logs import log
from spanwatch_services.model_store.pins import latest_pin
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.redis_checks import durability
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.state_store import HEAD, Progress, StateStore
from spanwatch_services.offsets import Fingerprints, Offsets, Position
from spanwatch_services.settings.settings import Settings
from spanwatch_services.trainer import recipe, resources
from spanwatch_services.trainer.publisher import Publisher
from spanwatch_services.trainer.recovery import Learned, check_options, recover, to_relearn, with_reported
from spanwatch_services.trainer.replays import LearnedOffsets, find_originals
from spanwatch_services.trainer.retractions import find_cancelled
from spanwatch_services.worker import health
from spanwatch_services.worker.codecs import input_codec
from spanwatch_services.worker.metrics import DEPENDENCY_UP
from spanwatch_services.worker.service import Batch, Service, Takeover, parse_messages


class Trainer(Service):
    role = "trainer"
    reads = "training"
    single = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._input = input_codec(settings, self.reads)
        self._parser = Parser(settings.input_fields())
        self._storage = Storage(settings)
        self._state = StateStore(self._storage)
        self._snapshots = SnapshotStore(self._storage)
        self._publisher = Publisher(settings, self._state, self._snapshots)
        self._learned: Learned | None = None
        self._uncommitted = False  # The model holds records past `_learned.progress`.
        self._learned_offsets = LearnedOffsets({}, {})
        self._fingerprints: Fingerprints = {}  # Of the last batch.
        self._cancelled: set[Position] = set()  # What a rebuild leaves out.
        self._redis_trouble: str | None = None

    def start(self, stop: threading.Event) -> None:
        check_options(self.settings, self._state.refresh())
        for finding in durability(self._storage):
            log.warning("%s", finding.text)
        resources.prepare(self.settings, self._state.head)  # A standby, too, refuses bad options now.
        warm_up(training=True)
        REGISTRY.register(self._publisher)
        DEPENDENCY_UP.labels(self.role, "redis").set_function(lambda: self._redis_trouble is None)
        health.repeat(self._check_redis, 1, stop)

    def resume(self, takeover: Takeover) -> Offsets:
        in_memory = None if self._uncommitted else self._learned
        model, progress = recover(self._state, self._snapshots, takeover, in_memory)
        progress = with_reported(progress, takeover)
        self._learned = Learned(model, progress)
        self._uncommitted = False
        self._publisher.pins.remember(latest_pin([*takeover.offset_metadata, takeover.last_commands()]))
        self._write_recipe()
        self._cancelled, originals = set(), {}
        if progress.rebuild_until and progress.cancels_until:
            read = partial(to_relearn, takeover, progress)
            self._cancelled, originals = find_cancelled(read, self._parse), find_originals(read)
        relearned = max(progress.relearned, progress.replaced)
        self._learned_offsets = LearnedOffsets(progress.learned, progress.offsets, originals, relearned)
        self._publisher.begin(backlog=takeover.topic.ends)
        return progress.offsets

    def stand_by(self) -> None:
        self._learned = None
        self._publisher.forget()

    def process(self, batch: Batch) -> Result:
        assert self._learned is not None
        model, progress = self._learned
        refused = []
        for messages in batch.slices():
            for run in self._learned_offsets.runs(messages):
                refused += self._learn(model, run)
        refused += self._learned_offsets.take_in_doubt()
        self._fingerprints = batch.fingerprints
        for reason in {letter.error.reason for letter in refused if letter.is_before(progress.reported)}:
            log.warning("relearning leaves out records (%s), and makes no new dead letters of them", reason)
        return Result(dead_letters=[letter for letter in refused if not letter.is_before(progress.reported)])

    def store(self, offsets: Offsets) -> None:
        assert self._learned is not None
        model, progress = self._learned.model, _advanced(self._learned.progress, offsets)
        progress = replace(progress, fingerprints=self._fingerprints, learned=self._learned_offsets.packed())
        if model.has_retracted_since_stored or (self._cancelled and self._learned.progress.rebuild_until):
            progress = replace(progress, retracted=self._publisher.now())
        changed, self._uncommitted = self._uncommitted, False
        self._learned = Learned(model, progress)
        if changed:
            self._state.commit(model, progress)
            self._publisher.note_change()
        else:
            self._state.advance(progress)

    def finish_batch(self) -> None:
        assert self._learned is not None
        pin = self._publisher.pins.pin
        self._publisher.tick(self._learned.model)
        if self._publisher.pins.pin != pin:
            self._write_recipe()

    def stop(self) -> None:
        assert self._learned is not None
        try:
            self._publisher.tick(self._learned.model, hurry=True)
        except Outage as outage:
            log.warning("%s; the next trainer will publish the last snapshot", outage)

    def problem(self) -> str | None:
        return self._redis_trouble

    def _learn(self, model: Model, messages: list[Message]) -> list[DeadLetter]:
        kept = messages
        if self._cancelled:
            kept = [message for message in messages if position_of(message) not in self._cancelled]
        records, sources, refused = parse_messages(kept, self._input, self._parser.training_batch)
        if records:
            self._uncommitted = True
            unlearned = model.learn_batch(records, warn=False)
            refused += [DeadLetter(sources[index], error) for index, error in unlearned]
        self._learned_offsets.add(messages, refused)
        return refused

    def _parse(self, messages: list[Message]) -> Iterable[tuple[TrainingRecord, Message]]:
        records, sources, _ = parse_messages(messages, self._input, self._parser.training_batch)
        return zip(records, sources, strict=True)

    def _write_recipe(self) -> None:
        assert self._learned is not None
        self.offset_metadata = recipe.encode(*self._learned, self._publisher.pins.pin)

    def _check_redis(self) -> None:
        try:
            self._storage.get(HEAD)
            self._redis_trouble = None
        except SpanwatchError as error:
            self._redis_trouble = str(error)


def _advanced(progress: Progress, offsets: Offsets) -> Progress:
    behind = {p: until for p, until in progress.rebuild_until.items() if offsets[p] < until}
    if progress.rebuild_until and not behind:
        log.info("the rebuild has caught up")
    cancels_until = progress.cancels_until if behind else {}
    return replace(progress, offsets=offsets, rebuild_until=behind, cancels_until=cancels_until)
