"""The values of pandas, polars and Arrow tables as Python's own, through narwhals."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import repeat
from typing import TYPE_CHECKING, Any

from spanwatch.errors import SpanwatchError, setting

if TYPE_CHECKING:
    import narwhals as nw

_LIBRARIES = ("pandas", "polars", "pyarrow")


def is_table(value: object) -> bool:
    """Whether this is a data frame. It imports nothing, so any function may ask."""
    return _is_of_library(value) and hasattr(type(value), "columns")


def is_column(value: object) -> bool:
    return _is_of_library(value) and type(value).__name__.endswith(("Series", "Array"))


def as_frame(table: Any, text_field: str = "text") -> "nw.DataFrame[Any]":
    """A lazy frame is collected. A single column becomes the column `text_field`."""
    import narwhals as nw

    if isinstance(table, nw.DataFrame):
        return table
    if not (is_table(table) or is_column(table)):
        raise TypeError(f"expected a table of pandas, polars or Arrow, not {type(table).__name__}")
    library = type(table).__module__.partition(".")[0]
    if library == "pyarrow":
        import pyarrow

        table = pyarrow.table({text_field: table} if is_column(table) else table)
    elif library == "pandas" and type(table).__name__.endswith("Array"):  # As `Series.unique` gives.
        import pandas

        table = pandas.Series(table)
    frame = nw.from_native(table, allow_series=True)
    if isinstance(frame, nw.Series):
        return frame.alias(text_field).to_frame()
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def named_column(frame: "nw.DataFrame[Any]", name: str, setting_name: str) -> "nw.Series[Any]":
    """In pandas it may also be the index, or a level of it."""
    import narwhals as nw

    if name not in frame.columns:
        if frame.implementation.is_pandas_like() and name in (index := frame.to_native().index).names:
            return nw.from_native(index.get_level_values(name).to_series(), series_only=True)
        columns = ", ".join(map(repr, frame.columns[:30]))
        raise SpanwatchError(
            f"no column is named {name!r}; choose one of {columns} with {setting(setting_name)}"
        )
    return frame.get_column(name)


def row_names(frame: "nw.DataFrame[Any]") -> list[Any]:
    """The labels of pandas' index. The other libraries know a row by its position."""
    if frame.implementation.is_pandas_like():
        return frame.to_native().index.tolist()
    return list(range(len(frame)))


def table_rows(table: Any) -> list[dict[Any, Any]]:
    frame = as_frame(table)
    columns = [column_values(column) for column in frame.iter_columns()]
    return list(map(dict, map(zip, repeat(frame.columns), zip(*columns, strict=True))))


def table_strings(table: Any, text_field: str | None = None) -> list[Any]:
    """The values of that column, by default the only one or else `text`. A null is an empty text."""
    frame = as_frame(table, text_field or "text")
    if text_field:
        column = named_column(frame, text_field, "text_field")
    elif len(frame.columns) == 1 or "text" in frame.columns:
        column = frame.get_column("text" if "text" in frame.columns else frame.columns[0])
    else:
        raise TypeError(f"the table has no column `text`; give one of its columns {frame.columns[:30]}")
    values = column_values(column)
    return ["" if value is None else value for value in values] if column.null_count() else values


def unpacked_strings(strings: Any) -> Any:
    """For whatever takes a list of strings. Iterating over a table would give the names of its columns."""
    if isinstance(strings, Mapping):
        raise TypeError("expected a list of strings, not a mapping")
    return table_strings(strings) if is_table(strings) or is_column(strings) else strings


def column_values(column: "nw.Series[Any]") -> list[Any]:
    """With None for each kind of null, and lists for nested values."""
    import narwhals as nw

    if isinstance(column.dtype, nw.Datetime):
        return _times(column, has_zone=column.dtype.time_zone is not None)
    values = column.to_list()
    if column.implementation.is_pandas_like():
        if column.null_count():
            values = [
                None if is_null else value
                for value, is_null in zip(values, column.is_null().to_list(), strict=True)
            ]
        if column.dtype == nw.Object:  # pandas reads a list from Parquet as an array.
            values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    return values


def bytes_as_text(value: Any) -> Any:
    """The value with its UTF-8 bytes as strings, at any depth. JSON would hide their text in base 64."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, list | tuple):
        return [bytes_as_text(item) for item in value]
    if isinstance(value, dict):
        return {key: item if type(item) is str else bytes_as_text(item) for key, item in value.items()}
    return value


def _times(column: "nw.Series[Any]", has_zone: bool) -> list[Any]:
    """numpy makes datetimes ten times as fast as pandas and Arrow do."""
    if has_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    times = column.to_numpy().astype("datetime64[us]").tolist()
    if has_zone:
        return [
            datetime.combine(time, time.time(), UTC) if isinstance(time, datetime) else time for time in times
        ]
    return times


def _is_of_library(value: object) -> bool:
    return any(each.__module__.partition(".")[0] in _LIBRARIES for each in type(value).__mro__)
