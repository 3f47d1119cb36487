"""A table with its personal data and secrets masked."""

from collections.abc import Sequence
from typing import Any

import msgspec
import narwhals as nw

from spanwatch.masking import Masker
from spanwatch.parsing import json_object
from spanwatch.parsing.data_frames import as_frame, bytes_as_text, column_values, named_column
from spanwatch.tables.building import build_table

_ROWS_AT_ONCE = 2048


def mask(table: Any, masker: Masker | None = None, *, text_field: str = "text") -> Any:
    """The table with every column masked, as `spanwatch mask` masks every field.

    The names of columns and pandas' index are masked too. A column in which nothing is masked keeps its
    type. Any other becomes one of strings.
    """
    frame = as_frame(table, text_field)
    if text_field != "text" or masker:  # A model labels the text alone, so it must have one.
        named_column(frame, text_field, "text_field")
    masker, is_pandas = masker or Masker(), frame.implementation.is_pandas_like()
    columns = {name: column_values(frame.get_column(name)) for name in frame.columns}
    levels = _index_levels(frame) if is_pandas else {}
    everything = columns | levels
    changed = {
        name: [_as_text(cells.get(index, value)) for index, value in enumerate(everything[name])]
        for name, cells in masked_cells(everything, masker, text_field).items()
    }
    if cells := {name: values for name, values in changed.items() if name in columns}:
        new = nw.from_native(build_table(frame, cells, dict.fromkeys(cells, nw.String()), same_rows=True))
        frame = frame.with_columns(*(new.get_column(name) for name in cells))
    if names := masked_names(frame.columns, masker):
        frame = _renamed(frame, names)
    if changed.keys().isdisjoint(levels):
        return frame.to_native()
    index = frame.to_native().index
    arrays = [changed.get(name, index.get_level_values(number)) for number, name in enumerate(levels)]
    masked = nw.get_native_namespace(frame).MultiIndex.from_arrays(arrays, names=index.names)
    return frame.to_native().set_axis(masked if len(arrays) > 1 else masked.get_level_values(0))


def masked_names(names: Sequence[Any], masker: Masker) -> dict[Any, str]:
    """The new name of each column whose name holds a value, as those of a pivot table may."""
    keys = dict.fromkeys(map(str, names))
    [record] = masker.mask_records([{"text": "", "names": keys}])
    masked = dict(zip(keys, record["names"], strict=True))
    return {name: masked[str(name)] for name in names if masked[str(name)] != str(name)}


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


def _index_levels(frame: "nw.DataFrame[Any]") -> dict[str, list[Any]]:
    """Each level of pandas' index, under a name that is its own but for spaces, and is no column's."""
    index, levels = frame.to_native().index, {}
    if isinstance(index, nw.get_native_namespace(frame).RangeIndex) and index.name is None:
        return {}
    for number, name in enumerate(index.names):
        level = nw.from_native(index.get_level_values(number).to_series(), series_only=True)
        levels[f"{name or 'index'}{' ' * (number + 2)}"] = column_values(level)
    return levels


def _renamed(frame: "nw.DataFrame[Any]", names: dict[Any, str]) -> "nw.DataFrame[Any]":
    if frame.implementation.is_pandas_like():  # Its names may be tuples, which `rename` would pass over.
        return nw.from_native(frame.to_native().set_axis([names.get(n, n) for n in frame.columns], axis=1))
    return frame.rename(names)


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
