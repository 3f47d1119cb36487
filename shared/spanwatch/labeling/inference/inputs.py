"""What callers hand to a model, in the forms that they have it, made into what the kernels take."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.data_frames import is_table, table_rows, unpacked_strings
from spanwatch.records import Span, String, TrainingRecord

SpanLike = Span | Mapping[str, Any] | tuple[int, int, str]
RecordLike = TrainingRecord | Mapping[str, Any] | tuple[String, Iterable[SpanLike]]
_SPAN = frozenset([Span])
_CHUNK_LENGTH = 250_000  # Characters tokenized at once, which bounds memory.


def checked_string(string: Any) -> String:
    if not isinstance(string, str | list | tuple | np.ndarray):
        raise BadRecord("wrong_type", f"expected a text or a list of symbols, not {type(string).__name__}")
    if len(string) > MAX_LENGTH:
        raise BadRecord(
            "too_large", f"the string is longer than the limit of {MAX_LENGTH:,} characters or symbols"
        )
    return string if isinstance(string, str | list) else list(string)


def checked_strings(strings: Iterable[Any]) -> list[String]:
    """Raises BadRecord, naming the index."""
    if isinstance(strings, str):
        raise TypeError("expected a list of strings; for one string, use label")
    checked = list(unpacked_strings(strings))
    if not {*map(type, checked)} <= {str, list} or max(map(len, checked), default=0) > MAX_LENGTH:
        for index, string in enumerate(checked):
            try:
                checked[index] = checked_string(string)
            except BadRecord as error:
                raise BadRecord(error.reason, f"string {index}: {error}") from None
    return checked


def unpacked_records(records: Iterable[RecordLike]) -> Iterable[RecordLike]:
    """The rows of a table, or else the records as they are."""
    if isinstance(records, str | os.PathLike):
        raise TypeError("expected records, not a path or a text; `formats.read_training` reads a file")
    return table_rows(records) if is_table(records) else records


def checked_record(record: Any) -> TrainingRecord:
    if isinstance(record, str):
        raise BadRecord(
            "wrong_type",
            "a text alone is no record; give (text, spans), or read markers with `formats.read_training`"
            " or `tables.training_records`",
        )
    try:
        if isinstance(record, TrainingRecord):
            string, spans, retract = record.string, record.spans, record.retract
            if (
                type(string) in (str, list)
                and type(retract) is bool
                and len(string) <= MAX_LENGTH
                and _SPAN.issuperset(map(type, spans))
            ):
                return record
        elif isinstance(record, Mapping):
            string, spans = record.get("text", record.get("symbols")), record["spans"]
            retract = record.get("retract") or False
        else:
            (string, spans), retract = record, False
        spans = list(map(_span, spans))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadRecord(
            "wrong_type",
            "a record needs a string and spans, each with a whole-number start and end, and a label",
        ) from None
    if not isinstance(retract, bool | np.bool_):
        raise BadRecord("wrong_type", "`retract` must be true or false")
    return TrainingRecord(checked_string(string), spans, retract=bool(retract))


def _span(span: Any) -> Span:
    if isinstance(span, Span):
        return span
    start, end, label = (span["start"], span["end"], span["label"]) if isinstance(span, Mapping) else span
    if start != int(start) or end != int(end) or not isinstance(label, str):
        raise TypeError
    return Span(int(start), int(end), str(label))


def chunk_size(strings: Sequence[String]) -> int:
    """How many of the first strings to work on at once; at least one."""
    return max(int(np.searchsorted(np.cumsum(np.fromiter(map(len, strings), np.int64)), _CHUNK_LENGTH)), 1)
