"""The classifier with `mask` set: no raw value reaches a topic, in a message's value, key or headers."""

import threading
from collections import Counter
from collections.abc import Sequence, Set
from typing import Any, cast

from confluent_kafka import Message

from spanwatch.labeling import Model, Snapshot
from spanwatch.masking.records import MaskedRecords
from spanwatch.parsing.parser import accepted
from spanwatch.records import UnlabeledRecord
from spanwatch_services.classifier.service import SPANS, Classifier
from spanwatch_services.kafka.dead_letters import DeadLetter, Headers, headers_of
from spanwatch_services.kafka.outputs import PerRecordOutputs, Result
from spanwatch_services.settings.settings import Settings


class MaskingClassifier(Classifier):
    """Unless `mask_without_model` is set it waits for a snapshot, so that no label goes out unmasked."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._needs_model = not settings.mask_without_model

    def start(self, stop: threading.Event) -> None:
        # This checks the key, and compiles the scan. An empty model stands in for the one to come.
        self.settings.masker(Model().snapshot() if self._needs_model else None).mask("warm up")
        if self._needs_model:
            super().start(stop)

    def paused(self, partitions: Set[int]) -> Set[int]:
        return super().paused(partitions) if self._needs_model else frozenset()

    def problem(self) -> str | None:
        return super().problem() if self._needs_model else None

    def _add_records(
        self,
        result: Result,
        snapshot: Snapshot | None,
        records: Sequence[UnlabeledRecord],
        sources: Sequence[Message],
    ) -> None:
        assert snapshot is not None or not self._needs_model
        masker = self.settings.masker(snapshot)
        masked = masker.mask_parsed(
            records, list(map(_metadata, sources)), self._confidence, self.settings.fields
        )
        for label, count in Counter(span.label for text in masked.texts for span in text.spans).items():
            SPANS.labels(label).inc(count)
        masked_sources = [
            cast(Message, _MaskedMessage(source, metadata, masker.has_key))
            for source, metadata in zip(accepted(sources, masked.refused), masked.metadata, strict=True)
        ]
        result.dead_letters += [DeadLetter(sources[index], cause) for index, cause in masked.refused.items()]
        result.per_record += self._masked_outputs(masked, masked_sources)

    def _masked_outputs(self, masked: MaskedRecords, sources: Sequence[Message]) -> list[PerRecordOutputs]:
        return self._outputs(masked.lines, sources, lambda: masked.lowest_confidence)


def _metadata(message: Message) -> list[Any]:
    """A message's key and then each header, as a record would hold them."""
    return [_text(message.key()), *({name: _text(value)} for name, value in headers_of(message))]


class _MaskedMessage:
    """A source message whose key and headers are masked."""

    def __init__(self, source: Message, metadata: list[Any], has_pseudonyms: bool) -> None:
        self._source = source
        key, *headers = metadata
        self._key = _bytes(key)
        if self._key != source.key() and not has_pseudonyms:
            self._key = None  # As `<email>`, all keys would be equal: one partition would get every message.
        self._headers = [(name, _bytes(value)) for header in headers for name, value in header.items()]

    def key(self) -> bytes | None:
        return self._key

    def headers(self) -> Headers | None:
        return self._headers or None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


def _text(value: Any) -> str | None:
    """Bytes that are not UTF-8 come back from `_bytes` as they were."""
    return None if value is None else value.decode(errors="surrogateescape")


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")
