"""Documents as a Python caller gives them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import msgspec
import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.parsing import Fields
from spanwatch.parsing.data_frames import is_table, unpacked_strings
from spanwatch.parsing.document_details import add_details
from spanwatch.parsing.table_documents import table_documents
from spanwatch.parsing.times import TimeReader
from spanwatch.records import Document

Documents = Iterable[Document | Mapping[str, Any] | str]

_EARLIEST, _LATEST = -4e10, 3e11  # Seconds. They enclose all that a TimeReader gives.


def as_documents(
    items: Documents, default_time: float | None = None, watch: Sequence[str] = ()
) -> list[Document]:
    """From `Document`s, or mappings or a table with `text`, `time` and perhaps a document's other fields.

    With a default time, a plain text will do, and its id is its index. `watch` names further fields.
    """
    names = Fields(watch=(watch,) if isinstance(watch, str) else tuple(watch))
    if is_table(items):
        return table_documents(items, names, default_time=default_time)
    if isinstance(items, str | Mapping):
        raise TypeError(f"documents come as a list or a table, not as one {type(items).__name__}")
    times = TimeReader(settles_order=False)
    return [
        item
        if isinstance(item, Document) and _is_plain(item)
        else _convert(item, index, default_time, times, names)
        for index, item in enumerate(unpacked_strings(items))
    ]


def _is_plain(document: Document) -> bool:
    time = document.time
    return type(document.text) is str and type(time) in (float, int) and _EARLIEST < time < _LATEST


def _convert(
    item: Document | Mapping[str, Any] | str,
    index: int,
    default_time: float | None,
    times: TimeReader,
    names: Fields,
) -> Document:
    if isinstance(item, Document):
        item = msgspec.structs.asdict(item)
    fields = item if isinstance(item, Mapping) else {"text": item, "id": index}
    text, id, stream = (_value(fields.get(name)) for name in ("text", "id", "stream"))
    time = _value(fields.get("time", default_time))
    try:
        if not isinstance(text, str):
            raise BadRecord("missing_text", "it needs a `text` that is a string")
        if not isinstance(time, date | str | int | float):
            raise BadRecord("missing_time", "it needs a `time`: a datetime, ISO 8601, or seconds since 1970")
        seconds = times.read(time)
    except BadRecord as error:
        raise BadRecord(error.reason, f"document {index}: {error}") from None
    document = Document(text, seconds, id, None if stream is None else str(stream).strip() or None)
    add_details(document, lambda name: _value(fields.get(name)), names)
    if isinstance(watched := fields.get("watched"), dict):
        document.watched = watched | (document.watched or {})
    return document


def _value(value: Any) -> Any:
    """Python's own value for one of numpy's, and None for the NaN or NaT of an empty cell."""
    if isinstance(value, np.generic):
        value = (value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value).item()
    return None if isinstance(value, float | datetime) and value != value else value
