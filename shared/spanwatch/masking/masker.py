"""The public interface of masking."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from spanwatch.errors import BadRecord
from spanwatch.masking.records import MaskedRecords, mask_records
from spanwatch.masking.texts import TextMasker
from spanwatch.parsing import STANDARD, Fields
from spanwatch.parsing.data_frames import bytes_as_text, is_table, table_rows
from spanwatch.parsing.parser import Parser
from spanwatch.records import UnlabeledRecord


class Masker(TextMasker):
    """Masks personal data and secrets, and all that `model` labels. Threads can share one, and it pickles.

    With a secret `key`, equal values get equal pseudonyms. `unmasked` names labels to leave as they are.
    `fields` names the fields of a record to mask whole, at any depth.

    >>> Masker().mask("write to greg.lee@example.com")
    'write to <email>'
    """

    def mask_records(
        self, records: Iterable[Mapping[str, Any]], text_field: str = "text"
    ) -> list[dict[str, Any]]:
        """Each record as `spanwatch mask` would write it. Raises BadRecord, naming the index."""
        records = table_rows(records) if is_table(records) else records
        messages = [msgspec.json.encode(bytes_as_text(dict(record)), enc_hook=str) for record in records]
        fields = Fields(text=text_field)
        parsed, refused = Parser(fields, needs_text=self.needs_text(fields)).unlabeled_batch(messages)
        masked = self.mask_parsed(() if refused else parsed)
        for index, error in (refused or masked.refused).items():
            raise BadRecord(error.reason, f"record {index}: {error}")
        return list(map(msgspec.json.decode, masked.lines))

    def needs_text(self, fields: Fields) -> bool:
        """Whether a record with no text is a mistake: a model reads nothing else, or the field was named."""
        return self.snapshot is not None or fields.text != STANDARD.text

    def mask_parsed(
        self,
        records: Sequence[UnlabeledRecord],
        metadata: Sequence[Any] | None = None,
        confidence: bool = False,
        fields: bool = False,
    ) -> MaskedRecords:
        """Mask what a `Parser` or a file reader gives, into JSON lines.

        `metadata` has a JSON-like value for each record, such as its Kafka headers, which is masked as part
        of the record. `confidence` and `fields` are as for `Snapshot.label_records`.
        """
        return mask_records(self, records, metadata, confidence, fields)
