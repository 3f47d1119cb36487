"""A table with its personal data and secrets masked."""

from typing import Any

import msgspec
import narwhals as nw

from spanwatch.masking import Masker
from spanwatch.parsing import json_object
from spanwatch.parsing.data_frames import as_frame, bytes_as_text, column_values, named_column
from spanwatch.tables.building import build_table

_ROWS_AT_ONCE = 2048


def mask(table: Any, masker: Masker | None = None, *, text_field: str = "text") -> Any:
    """The table with every column masked, as `spanwatch mask` masks every field. pandas' index is kept.

    A column in which nothing is masked keeps its type. Any other becomes one of strings.
    """
    frame = as_frame(table, text_field)
    if text_field != "text" or masker:  # A model labels the text alone, so it must have one.
        named_column(frame, text_field, "text_field")
    columns = {name: column_values(frame.get_column(name)) for name in frame.columns}
    changes = masked_cells(columns, masker or Masker(), text_field)
    changed = {
        name: [_as_text(cells.get(index, value)) for index, value in enumerate(columns[name])]
        for name, cells in changes.items()
    }
    if not changed:
        return frame.to_native()
    new = nw.from_native(build_table(frame, changed, dict.fromkeys(changed, nw.String()), same_rows=True))
    return frame.with_columns(*(new.get_column(name) for name in changed)).to_native()


def masked_cells(columns: dict[Any, list[Any]], masker: Masker, text_field: str) -> dict[Any, dict[int, Any]]:
    """For each column in which something is masked, the new values by row."""
    changes: dict[Any, dict[int, Any]] = {}
    keys = {name: _key(name, text_field) for name in columns}
    length = max(map(len, columns.values()), default=0)
    for first in range(0, length, _ROWS_AT_ONCE):
        part = {
            keys[name]: _as_json(values[first : first + _ROWS_AT_ONCE]) for name, values in columns.items()
        }
        texts = part.get(text_field) or [None] * min(length - first, _ROWS_AT_ONCE)
        part[text_field] = ["" if text is None else text for text in texts]
        rows = [dict(zip(part, cells, strict=True)) for cells in zip(*part.values(), strict=True)]
        masked = [list(row.values()) for row in masker.mask_records(rows, text_field)]
        for position, (name, key) in enumerate(keys.items()):
            after = [values[position] for values in masked]
            if after != part[key]:
                pairs = enumerate(zip(part[key], after, strict=True), first)
                changes.setdefault(name, {}).update((at, new) for at, (old, new) in pairs if new != old)
    return changes


def _as_json(values: list[Any]) -> list[Any]:
    """In JSON's own types, so that a value which is not masked comes back equal."""
    may_hold_bytes = not {bytes, list, tuple, dict}.isdisjoint(map(type, values))
    return msgspec.json.decode(json_object.encode(bytes_as_text(values) if may_hold_bytes else values))


def _key(name: Any, text_field: str) -> str:
    """A column's name as a field. One that masking would drop or write itself gets another spelling."""
    is_reserved = str(name).rpartition("input_")[2] in (
        "spans",
        "snapshot",
        "retract",
        "fields",
        "template",
        "symbols",
    )
    return f"{name} " if is_reserved and name != text_field else str(name)


def _as_text(value: Any) -> str | None:
    value = bytes_as_text(value)
    if value is None or isinstance(value, str):
        return value
    return json_object.encode(value).decode() if isinstance(value, list | dict) else str(value)
