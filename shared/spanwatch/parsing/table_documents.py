"""The rows of a pandas, polars or Arrow table as documents."""

import logging
from itertools import repeat
from typing import Any

from spanwatch.errors import BadRecord
from spanwatch.parsing import STANDARD, Fields
from spanwatch.parsing.data_frames import as_frame, column_values, named_column, row_names
from spanwatch.parsing.parser import Parser
from spanwatch.parsing.times import TimeReader, UnsettledDate
from spanwatch.records import Document

log = logging.getLogger("spanwatch")


def table_documents(
    table: Any, fields: Fields = STANDARD, default_time: float | None = None, by_position: bool = False
) -> list[Document]:
    """A row with no text or no time is left out, and counted in the log.

    With no column of ids, a row's id is its label in pandas' index, or else its position.
    With `by_position`, it is always that position.
    """
    frame = as_frame(table, fields.text)
    names = row_names(frame)
    columns = {fields.id: list(range(len(frame))) if by_position else names}
    for name, setting_name in _wanted(fields, default_time is None, by_position).items():
        if setting_name or name in frame.columns:
            columns[name] = column_values(named_column(frame, name, setting_name or ""))
    if fields.stream in columns:
        columns[fields.stream] = [None if each is None else str(each) for each in columns[fields.stream]]
    rows = list(map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))))
    parser = Parser(fields, times=TimeReader(fields.time_format, fields.timezone))
    documents, refused = parser.document_batch(rows, lambda _: default_time)
    if any(isinstance(error, UnsettledDate) for error in refused.values()):  # A later row may settle it.
        documents, refused = parser.document_batch(rows, lambda _: default_time)
    for index, error in refused.items():
        if error.reason not in ("missing_text", "missing_time"):
            raise BadRecord(error.reason, f"row {names[index]}: {error}")
    if refused:
        log.warning("left out the rows that have no text or no time: %d of %d", len(refused), len(rows))
    return list(documents)


def _wanted(fields: Fields, needs_time: bool, by_position: bool) -> dict[str, str | None]:
    """The columns to read, each with the setting that names it if the table must have it."""
    wanted: dict[str, str | None] = dict.fromkeys(["template", "template_id", "replaces", "spans"])
    for role in ["time", "stream", "author", "level"] + ([] if by_position else ["id"]):
        name = getattr(fields, role)
        is_needed = name != getattr(STANDARD, role) or (role == "time" and needs_time)
        wanted[name] = f"{role}_field" if is_needed else None
    return wanted | {fields.text: "text_field"} | dict.fromkeys(fields.watch, "watch")
