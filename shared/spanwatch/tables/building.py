"""A result as a table of the same library as the input."""

from collections.abc import Mapping
from typing import Any

import msgspec
import narwhals as nw
from narwhals.dtypes import DType

TIME = nw.Datetime("us", "UTC")
TEXTS = nw.List(nw.String())


def build_table(
    like: "nw.DataFrame[Any]", columns: Mapping[str, Any], types: Mapping[str, DType], same_rows: bool = False
) -> Any:
    """`types` are for columns whose values may not show them. With `same_rows`, pandas keeps its index."""
    if not like.implementation.is_pandas_like():
        schema = {name: types.get(name) for name in columns}
        if like.implementation.is_polars():
            columns = {name: _for_polars(like, values, schema[name]) for name, values in columns.items()}
        return nw.from_dict(columns, schema, backend=like.implementation).to_native()
    pandas = nw.get_native_namespace(like)
    table = pandas.DataFrame(columns)
    for name, dtype in types.items():
        if dtype == TIME:
            table[name] = pandas.to_datetime(table[name], utc=True)
    return table.set_axis(like.to_native().index) if same_rows else table


def _for_polars(like: "nw.DataFrame[Any]", values: list[Any], dtype: DType | None) -> Any:
    """polars reads lists of structs from JSON many times as fast as from Python's dicts."""
    if not (isinstance(dtype, nw.List) and isinstance(dtype.inner, nw.Struct)):
        return values
    polars = nw.get_native_namespace(like)
    cells = polars.Series(list(map(msgspec.json.encode, values)), dtype=polars.Binary).cast(polars.String)
    return cells.str.json_decode(nw.Schema({"": dtype}).to_polars()[""])
