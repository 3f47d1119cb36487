"""The detector service with lists for its topics and a clock that the test moves."""

import json
from collections import Counter
from typing import NamedTuple

from spanwatch_services.detector.frame_log import FrameLog
from spanwatch_services.detector.service import DetectorService
from spanwatch_services.kafka.cluster import Topic
from spanwatch_services.kafka.subscription import Inputs, Subscription
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.service import Batch, Takeover
from tests.services.detector.support_desk import FIRST

GRACE = 30


class Message:
    def __init__(self, value, partition=0, offset=0, key=None):
        self._value, self._partition, self._offset, self._key = value, partition, offset, key

    def __len__(self):
        return len(self._value or b"")

    def value(self):
        return self._value

    def key(self):
        return self._key

    def partition(self):
        return self._partition

    def offset(self):
        return self._offset

    def timestamp(self):
        return 0, -1


class Letter(NamedTuple):
    reason: str
    record: dict
    origin: tuple[int, int]


class Offline:
    """By default it is a year since the documents were written, as in a replay."""

    def __init__(self, partitions=1, now=FIRST + 365 * 86400, stored=(), max_message_bytes=10**6, **settings):
        self.now, self.max_message_bytes = now, max_message_bytes
        self.settings = Settings(**{"frame": "1h", "grace": f"{GRACE}s"} | settings)
        self.input = [[] for _ in range(partitions)]
        self.stored = list(stored)  # The frames topic, as keys and values.
        self.frames_topic_id = "frames"
        self.alerts, self.letters = [], []
        self.committed, self.offset_metadata = {}, []  # The group's.
        self.restart()

    def restart(self):
        self.service = DetectorService(self.settings, clock=lambda: self.now)
        self.resume()

    def resume(self):
        messages = [Message(value, 0, offset, key) for offset, (key, value) in enumerate(self.stored)]
        frames = FrameLog("spanwatch.frames", self.frames_topic_id, self.max_message_bytes, lambda: messages)
        starts = dict.fromkeys(range(len(self.input)), 0)
        topic = Topic("spanwatch.documents", "documents", starts, self.now)
        inputs = Inputs(Subscription(topic.name), {topic.name: topic})
        takeover = Takeover(None, inputs, self.committed, 0, lambda: None, self.offset_metadata)
        self.offsets = starts | self.service.load(frames, takeover)

    def send(self, documents, partition=None):
        for index, document in enumerate(documents):
            log = self.input[at := index % len(self.input) if partition is None else partition]
            log.append(Message(json.dumps(document).encode(), at, len(log)))

    def process(self, limit=10**9, reachable=True):
        """One batch, of up to `limit` records from each partition, that is not committed yet."""
        messages, paused = [], self.service.paused(self.offsets.keys())
        for partition in self.offsets.keys() - paused:
            taken = self.input[partition][self.offsets[partition] :][:limit]
            self.offsets[partition] += len(taken)
            messages += taken
        ended = {p: self.now for p, log in enumerate(self.input) if reachable and self.offsets[p] == len(log)}
        return self.service.process(Batch(messages, dict(self.offsets), ended))

    def write(self, outputs):
        for topic, value, key, *_ in outputs:
            assert len(value or b"") <= self.max_message_bytes
            if topic == "spanwatch.events":
                self.alerts.append(json.loads(value))
            else:
                self.stored.append((key, value))

    def turn(self, seconds=0, **options):
        self.now += seconds
        result = self.process(**options)
        self.write([*result.outputs, *filter(None, [result.checkpoint])])
        for message, error in result.dead_letters:
            origin = message.partition(), message.offset()
            self.letters.append(Letter(error.reason, json.loads(message.value()), origin))
        self.committed, self.offset_metadata = result.offsets, [self.service.offset_metadata]
        self.service.finish_batch()
        return result

    def fall_silent(self, seconds=GRACE):
        """Reads all that there is, and closes all that silence closes."""
        while any(self.offsets[partition] < len(log) for partition, log in enumerate(self.input)):
            self.turn()
        while self.turn(seconds).checkpoint:
            seconds = 0

    def compact(self):
        self.stored = [(key, value) for key, value in dict(self.stored).items() if value is not None]

    def samples(self, name):
        return [s for family in self.service.metrics.collect() for s in family.samples if s.name == name]

    def metric(self, name):
        return sum(sample.value for sample in self.samples(f"spanwatch_{name}"))

    @property
    def closed_hours(self):
        return max(0, (self.metric("frame_end_timestamp_seconds") - FIRST) / 3600)

    @property
    def reasons(self):
        return Counter(letter.reason for letter in self.letters)
