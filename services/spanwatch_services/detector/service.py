"""The detector: sorts documents into frames, and publishes the alerts of each frame as it closes.

Documents, alerts, stories and offsets commit in one transaction. One is active and any others stand by.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import tee
from typing import Any

import msgspec
from confluent_kafka import Message
from msgspec.structs import replace
from prometheus_client import REGISTRY

from spanwatch import events
from spanwatch.errors import BadModel, SpanwatchError
from spanwatch.events.options import parse_duration
from spanwatch.parsing.parser import Parser
from spanwatch.parsing.titles import TitledParser
from spanwatch.records import Document
from spanwatch_services.detector import frame_recovery
from spanwatch_services.detector.alert_metrics import AlertMetrics
from spanwatch_services.detector.clocks import Clocks
from spanwatch_services.detector.frame_log import FrameEntry, FrameLog, Position
from spanwatch_services.detector.framing import Framer, OpenFrame
from spanwatch_services.detector.mutes import Mute, MuteTopic
from spanwatch_services.detector.outages import Outages
from spanwatch_services.detector.rereading import OpenOffsets, rewound, without_handled
from spanwatch_services.kafka.cluster import Refused
from spanwatch_services.kafka.dead_letters import DeadLetter
from spanwatch_services.kafka.outputs import Output, Result
from spanwatch_services.kafka.subscription import Subscription
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec, output_codec
from spanwatch_services.worker.service import Batch, Service, Takeover, parse_messages

# While no frame closes, waiting documents are saved after this long or this many.
SAVE_SECONDS, SAVE_DOCUMENTS = 5, 10_000
MUTE_SECONDS = 1  # Mutes are looked up before a frame closes, but no more often than this.


class DetectorService(Service):
    role = "detector"
    reads = "documents"
    writes = ("events", "frames")
    single = True

    # These exist while the worker is active.
    _detector: events.Detector
    _framer: Framer
    _frames: FrameLog
    _saved: Position

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        super().__init__(settings)
        self._options = settings.detector_options()
        self._grace, self._max_skew = parse_duration(settings.grace), parse_duration(settings.max_clock_skew)
        self._input = input_codec(settings, self.reads)
        self._output = output_codec(settings, "events")
        fields, title_field = settings.input_fields(), settings.title_field
        self._parser = TitledParser(fields, title_field) if title_field else Parser(fields)
        self._partition_of = Subscription.of(settings, self.reads).partition_of
        self._clock = clock
        self.metrics = AlertMetrics(self._options, self._grace)
        self._checkpoint: bytes | None = None  # The one that `_detector` agrees with.
        self.read_mutes: Callable[[], list[Mute]] = list  # It gets a topic to read when it takes over.

    def start(self, stop: threading.Event) -> None:
        events.warm_up()
        REGISTRY.register(self.metrics)

    def resume(self, takeover: Takeover) -> Offsets:
        topic = takeover.cluster.describe(self.settings.topic("frames"))
        self.read_mutes = MuteTopic(takeover.cluster).read
        try:
            return self.load(frame_recovery.open_log(takeover, topic), takeover)
        except BadModel as error:
            raise SpanwatchError(
                f"can't resume from {topic.name}: {error}; to go on with new baselines, delete that topic"
                " and run `spanwatch topics`"
            ) from None

    def load(self, frames: FrameLog, takeover: Takeover) -> Offsets:
        is_lost = frames.found is None or not frames.is_whole
        if self._checkpoint is None or self._checkpoint != frames.last_written or not frames.is_whole:
            self.stand_by()  # The old trees go before new ones are built.
            self._detector = frame_recovery.restore(self._options, frames, takeover)
            self._mutes: list[Mute] = []
        self._checkpoint, self._frames = frames.last_written, frames
        position = frame_recovery.position_of(frames, takeover)
        self._saved = position = rewound(position, takeover.offset_metadata) if is_lost else position
        self._open_offsets = OpenOffsets()
        last, now = self._detector.last_frame, self._clock()
        closed_until = None if last is None else last + self._options.frame
        clocks = Clocks(takeover.inputs.ends, self._grace, now, position.latest)
        self._framer = Framer(self._options, self._grace, self._max_skew, clocks, closed_until)
        self._framer.is_live = position.is_live
        self._outages = Outages(position.watched_until, self._grace)
        self._is_state_stale, self._mutes_read_at = not frames.has_state, float("-inf")
        self.metrics.announce_again(position.announced, now)
        for start, entry in frames.read(low=closed_until):
            sources = frame_recovery.sources_of(entry, position, self._parser.fields)
            self._framer.reopen(start, entry.documents, sources, now)
            self._open_offsets.add(start, self._entry(entry.documents, sources))
        frames.finish_reading()
        self.offset_metadata = self._open_offsets.offset_metadata(position.offsets, closed_until)
        self._closed: list[events.ClosedFrame] = []
        self._has_saved = False  # In this batch.
        self._saved_at, self._unsaved, self._is_behind = float("-inf"), 0, False
        if position.reread_until:
            self._unsaved = SAVE_DOCUMENTS  # So that the first commit records why its offsets have gone back.
        return position.offsets

    def stand_by(self) -> None:
        for name in ("_detector", "_framer", "_frames"):
            vars(self).pop(name, None)
        self._checkpoint = None
        self.metrics.stand_by()

    def paused(self, partitions: Set[int]) -> Set[int]:
        return partitions if not partitions or self._is_behind else self._framer.running_ahead()

    def process(self, batch: Batch) -> Result:
        now, result = self._clock(), Result(outputs=self._frames.take_tombstones())
        for messages in batch.slices():
            parse = partial(self._parser.document_batch, fallback_time=partial(_sent_at, messages))
            documents, sources, unreadable = parse_messages(messages, self._input, parse)
            documents, sources, unreadable = without_handled(
                self._saved, documents, sources, unreadable, self._partition_of
            )
            if self.settings.topic_as_stream:
                for document, source in zip(documents, sources, strict=True):
                    document.stream = document.stream or source.topic()
            partitions = map(self._partition_of, sources)
            result.dead_letters += unreadable + self._framer.add(documents, sources, partitions, now)
        self._unsaved += len(batch.messages)
        outage = self._outages.check(now, bool(batch.messages), batch.offsets.keys(), batch.caught_up_at)
        if outage and self._framer.is_live:
            self._detector.excuse(*outage)
            self._is_state_stale = True
        due, again = tee(self._due_frames(now, batch))
        closing = self._detector.close_frames((frame.start, frame.documents) for frame in due)
        for closed, frame in zip(closing, again, strict=True):
            self._publish(frame, closed, result)
        is_stale = batch.offsets != self._saved.offsets and now - self._saved_at >= SAVE_SECONDS
        is_stale |= self.metrics.has_news_of_a_scrape
        if self._closed or result.dead_letters or is_stale or self._unsaved >= SAVE_DOCUMENTS:
            self._save(batch, result, now)
        result.offsets = self._saved.offsets
        return result

    def finish_batch(self) -> None:
        closed, self._closed = self._closed, []
        if self._has_saved:
            self.metrics.announce(self._saved.announced)
            self._has_saved = False
        if closed:
            self.metrics.note_frames(closed, self._detector)
            log.debug("closed %d frames, up to %s", len(closed), self._framer.closed_until)
        if alerts := [alert for frame in closed for alert in frame.alerts]:
            new = sum(alert.status == "new" for alert in alerts)
            log.info("published alerts: %d new, %d continuing", new, len(alerts) - new)
        self.metrics.note_state(self._detector, self._framer)

    def _due_frames(self, now: float, batch: Batch) -> Iterator[OpenFrame]:
        """Takes complete frames from the framer, for as long as the batch has time."""
        deadline = time.monotonic() + self.batch_seconds / 2
        while (due := self._framer.is_due(now, batch.caught_up_at)) and time.monotonic() < deadline:
            self._prepare_to_close(now)
            yield self._framer.close_oldest()
        self._is_behind = due
        if not due and (empty := self._framer.close_silence(now, batch.caught_up_at)):
            self._prepare_to_close(now)
            yield empty

    def _prepare_to_close(self, now: float) -> None:
        self._checkpoint, self._is_state_stale = None, True
        if now - self._mutes_read_at >= MUTE_SECONDS:
            self._mutes_read_at = now
            self._follow_mutes()

    def _follow_mutes(self) -> None:
        try:
            mutes = self.read_mutes()
        except Refused as refusal:  # A deployment that predates mutes has granted no right to their topic.
            log.warning("%s. Until then and a restart, `spanwatch mute` has no effect", refusal)
            self.read_mutes, mutes = list, []
        if mutes == self._mutes:
            return
        for old in self._mutes:
            if old.phrase not in self._options.mute:
                self._detector.unmute(old.phrase)
        for mute in mutes:
            if mute.phrase not in self._options.mute:  # Those of the settings never end.
                try:
                    self._detector.mute(mute.phrase, mute.until)
                except SpanwatchError:
                    log.warning("a mute has no words, and is ignored")
        self._mutes = mutes

    def _publish(self, frame: OpenFrame, closed: events.ClosedFrame, result: Result) -> None:
        self._closed.append(closed)
        topic = self.settings.topic("events")
        values = self._output.encode(map(msgspec.json.encode, closed.alerts))
        for alert, value in zip(closed.alerts, values, strict=True):
            result.outputs.append(Output(topic, value, alert.story.encode()))
        if closed.refused:
            indexes = {id(document): index for index, document in enumerate(frame.documents)}
            refused = {indexes[id(document)]: error for document, error in closed.refused}
            result.dead_letters += [DeadLetter(frame.sources[at], error) for at, error in refused.items()]
            result.outputs += self._frames.append(frame.start, FrameEntry(refused=list(refused)))

    def _entry(self, documents: list[Document], sources: Sequence[Any]) -> FrameEntry:
        return FrameEntry(
            documents, list(map(self._partition_of, sources)), [each.offset() for each in sources]
        )

    def _save(self, batch: Batch, result: Result, now: float) -> None:
        for frame in self._framer.take_unsaved():
            documents, sources = frame.documents[frame.saved :], frame.sources[frame.saved :]
            entry = self._entry(documents, sources)
            result.outputs += self._frames.append(frame.start, entry)
            self._open_offsets.add(frame.start, entry)
            frame.saved = len(frame.documents)
        self.offset_metadata = self._open_offsets.offset_metadata(batch.offsets, self._framer.closed_until)
        latest = self._framer.clocks.latest()
        self._saved = replace(
            self._saved, offsets=batch.offsets, fingerprints=batch.fingerprints, latest=latest
        )
        if all(batch.offsets.get(p, end) >= end for p, end in self._saved.reread_until.items()):
            self._saved.reread_until = {}
        self._saved.is_live, self._saved.watched_until = self._framer.is_live, self._outages.watched_until
        stories = self.metrics.with_new_stories(self._closed, self._saved.unannounced, now)
        self._saved.announced, self._saved.unannounced = stories
        if self._is_state_stale:
            result.outputs += self._frames.replace_state(self._detector.state())
            self._is_state_stale = False
        oldest = self._detector.oldest_frame
        keep_from = self._framer.closed_until if oldest is None else oldest
        result.checkpoint = self._frames.checkpoint(self._saved, keep_from)
        self._checkpoint, self._saved_at, self._unsaved = result.checkpoint.value, now, 0
        self._has_saved = True


def _sent_at(messages: list[Message], index: int) -> float | None:
    milliseconds = messages[index].timestamp()[1]
    return milliseconds / 1000 if milliseconds >= 0 else None
