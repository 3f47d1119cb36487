"""The values of pandas, polars and Arrow tables as Python's own, through narwhals."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import narwhals as nw

_LIBRARIES = ("pandas", "polars", "pyarrow")


def is_table(value: object) -> bool:
    """Whether this is a data frame. It imports nothing, so any function may ask."""
    return _is_of_library(value) and hasattr(type(value), "columns")


def is_column(value: object) -> bool:
    return _is_of_library(value) and type(value).__name__.endswith(("Series", "Array"))


def as_frame(table: Any) -> "nw.DataFrame[Any]":
    """A lazy frame is collected. A single column becomes the column `text`."""
    import narwhals as nw

    library = type(table).__module__.partition(".")[0]
    if library == "pyarrow":
        import pyarrow

        table = pyarrow.table({"text": table} if is_column(table) else table)
    frame = nw.from_native(table, allow_series=True)
    if isinstance(frame, nw.Series):
        return frame.alias("text").to_frame()
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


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


def _times(column: "nw.Series[Any]", has_zone: bool) -> list[Any]:
    """numpy makes datetimes ten times as fast as pandas and Arrow do."""
    from datetime import UTC, datetime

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
