"""The classifier with the setting `logs`: each message is a raw log entry, and gets its template."""

import io
import threading
from collections.abc import Iterable

from spanwatch.log_templates import LogParser
from spanwatch.parsing.parser import Parser
from spanwatch_services.classifier.streams import with_topic_as_stream
from spanwatch_services.kafka.outputs import PerRecordOutputs, Result
from spanwatch_services.model_store.template_store import live_parser
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec, output_codec
from spanwatch_services.worker.service import Batch, Service, Takeover, parse_messages


class LogClassifier(Service):
    """A template is in Redis before any record names it, so a batch that is replayed gets the same ids."""

    role = "classifier"
    reads = "test"
    writes = ("labeled",)
    linger = 0.02
    batch_seconds = 0.5

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._output = output_codec(settings, "labeled")
        self._input = input_codec(settings, self.reads)
        self._texts = Parser(settings.input_fields())

    def start(self, stop: threading.Event) -> None:
        LogParser().parse(["2024-03-07 09:05:00 INFO warm up"])
        self._parser = live_parser(self.settings)

    def resume(self, takeover: Takeover) -> Offsets:
        self._parser.repeat_replaces()  # The record that told of a merge may not have been delivered.
        return takeover.committed

    def process(self, batch: Batch) -> Result:
        result = Result()
        if not batch.messages:
            return result
        records, sources, letters = parse_messages(batch.messages, self._input, self._texts.unlabeled_batch)
        result.dead_letters += letters
        self._parser.start_log(in_order=False)
        lines = self._parser.parse_json([str(record.string).rstrip("\r\n") for record in records])
        values: Iterable[bytes] = map(bytes.rstrip, io.BytesIO(lines))
        if self.settings.topic_as_stream:
            values = with_topic_as_stream(values, sources, self.settings.stream_field)
        values = self._output.encode(values)
        result.per_record.append(PerRecordOutputs(self.settings.topic("labeled"), values, sources))
        return result
