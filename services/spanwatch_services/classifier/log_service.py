"""The classifier with the setting `logs`: each message is a raw log entry, and gets its template."""

import io
import threading
from collections.abc import Iterable, Sequence

from confluent_kafka import Message

from spanwatch.log_templates import LogParser
from spanwatch.masking.records import MaskedRecords
from spanwatch.parsing.parser import Parser
from spanwatch_services.classifier.masking import MaskingClassifier
from spanwatch_services.classifier.streams import with_topic_as_stream
from spanwatch_services.kafka.outputs import PerRecordOutputs, Result
from spanwatch_services.model_store.template_store import live_parser
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec, output_codec
from spanwatch_services.worker.service import Batch, Service, Takeover, parse_messages


class _LogRecords:
    """A template is in Redis before any record names it, so a batch that is replayed gets the same ids."""

    def __init__(self, settings: Settings) -> None:
        LogParser().parse(["2024-03-07 09:05:00 INFO warm up"])
        self._settings = settings
        self._output = output_codec(settings, "labeled")
        self._parser = live_parser(settings)

    def resume(self) -> None:
        self._parser.repeat_replaces()  # The record that told of a merge may not have been delivered.

    def outputs(self, entries: Iterable[str], sources: Sequence[Message]) -> PerRecordOutputs:
        self._parser.start_log(in_order=False)
        lines = self._parser.parse_json([entry.rstrip("\r\n") for entry in entries])
        values: Iterable[bytes] = map(bytes.rstrip, io.BytesIO(lines))
        if self._settings.topic_as_stream:
            values = with_topic_as_stream(values, sources, self._settings.stream_field)
        return PerRecordOutputs(self._settings.topic("labeled"), self._output.encode(values), sources)


class LogClassifier(Service):
    role = "classifier"
    reads = "test"
    writes = ("labeled",)
    linger = 0.02
    batch_seconds = 0.5

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._input = input_codec(settings, self.reads)
        self._parser = Parser(settings.input_fields())

    def start(self, stop: threading.Event) -> None:
        self._records = _LogRecords(self.settings)

    def resume(self, takeover: Takeover) -> Offsets:
        self._records.resume()
        return takeover.committed

    def process(self, batch: Batch) -> Result:
        if not batch.messages:
            return Result()
        records, sources, letters = parse_messages(batch.messages, self._input, self._parser.unlabeled_batch)
        outputs = self._records.outputs((str(record.string) for record in records), sources)
        return Result(per_record=[outputs], dead_letters=letters)


class MaskingLogClassifier(MaskingClassifier):
    """It masks each entry before it parses it, so that the templates in Redis hold no raw value either."""

    def start(self, stop: threading.Event) -> None:
        super().start(stop)
        self._records = _LogRecords(self.settings)

    def resume(self, takeover: Takeover) -> Offsets:
        self._records.resume()
        return super().resume(takeover)

    def _masked_outputs(self, masked: MaskedRecords, sources: Sequence[Message]) -> list[PerRecordOutputs]:
        return [self._records.outputs((entry.text for entry in masked.texts), sources)]
