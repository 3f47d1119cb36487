"""Labeling, masking and log parsing for Spark data frames. Each executor needs spanwatch installed."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from spanwatch.errors import SpanwatchError, setting
from spanwatch.extras import import_extra
from spanwatch.labeling import Model, Snapshot
from spanwatch.log_templates import LogParser
from spanwatch.masking import Masker
from spanwatch.tables.logs import learned_from, log_columns
from spanwatch.tables.masks import masked_cells, masked_names

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

spark_types = import_extra("pyspark.sql.types", "spark", "running on Spark")
from_arrow_type = import_extra("pyspark.sql.pandas.types", "spark", "running on Spark").from_arrow_type
pa = import_extra("pyarrow", "spark", "running on Spark")

_SPAN = {"start": pa.int64(), "end": pa.int64(), "label": pa.string(), "text": pa.string()}
_LOG_TYPES = {
    "time": pa.timestamp("us", "UTC"),
    **dict.fromkeys(["level", "stream", "template_id", "template"], pa.string()),
    "spans": pa.list_(pa.struct(_SPAN)),
}


def label(
    table: "DataFrame", model: Model | Snapshot, *, text_field: str = "text", confidence: bool = False
) -> "DataFrame":
    """The table with an array `spans`: `start`, `end`, `label`, `text`, perhaps `confidence` and `value`."""

    snapshot = model.snapshot() if isinstance(model, Model) else model

    def spans(texts: list[str]) -> dict[str, list[Any]]:
        return {"spans": msgspec.to_builtins(snapshot.label_batch(texts, confidence))}

    members = dict(_SPAN)
    if confidence:
        members["confidence"] = pa.float64()
    if snapshot.has_lists:
        members["value"] = pa.string()
    types = {"spans": pa.list_(pa.struct(members))}
    return _with_columns(table, text_field, types, spans)


def parse_logs(
    table: "DataFrame", parser: LogParser | None = None, *, text_field: str = "text", sample: int = 100_000
) -> "DataFrame":
    """The table with the columns of `spanwatch.tables.parse_logs`. A row must hold a whole entry.

    Executors learn nothing, so that their ids agree. They use the templates and options of `parser`.
    By default the templates are learned here, from `sample` rows drawn at random.
    """
    if parser is None:
        texts = table.select(_text_column(table, text_field)).toDF("text")
        drawn = texts.sample(min(1.0, sample / max(texts.count(), 1)), seed=0).collect()
        parser = learned_from([row.text for row in drawn])
    templates = parser.to_bytes()
    options = {"frozen": True, "time_format": parser.time_format, "timezone": parser.timezone}

    def columns(texts: list[str]) -> dict[str, list[Any]]:
        return log_columns(texts, LogParser.from_bytes(templates, **options))

    return _with_columns(table, text_field, _LOG_TYPES, columns)


def mask(table: "DataFrame", masker: Masker | None = None, *, text_field: str = "text") -> "DataFrame":
    """The table with every column and its name masked. A value to mask that is no string becomes null."""
    _text_column(table, text_field)
    masker = masker or Masker()

    def masked(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            arrays, columns = dict(zip(batch.schema.names, batch.columns, strict=True)), batch.to_pydict()
            for name, cells in masked_cells(columns, masker, text_field).items():
                kind = arrays[name].type
                for index, value in cells.items():
                    columns[name][index] = value if kind in (pa.string(), pa.large_string()) else None
                arrays[name] = pa.array(columns[name], kind)
            yield pa.RecordBatch.from_pydict(arrays)

    nullable = [spark_types.StructField(each.name, each.dataType) for each in table.schema]
    names = masked_names(table.columns, masker)
    return _map_in_arrow(table, masked, spark_types.StructType(nullable)).toDF(
        *(names.get(name, name) for name in table.columns)
    )


def _with_columns(
    table: "DataFrame",
    text_field: str,
    types: dict[str, Any],
    compute: Callable[[list[str]], dict[str, list[Any]]],
) -> "DataFrame":
    """Adds what `compute` makes of each batch of texts. A column in the way is renamed."""
    _text_column(table, text_field)
    position = table.columns.index(text_field)
    table = table.toDF(*(f"input_{name}" if name.lower() in types else name for name in table.columns))
    added_fields = [spark_types.StructField(name, from_arrow_type(kind)) for name, kind in types.items()]
    schema = spark_types.StructType([*table.schema, *added_fields])

    def extended(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            added = compute(batch.column(position).fill_null("").to_pylist())
            arrays = [pa.array(added[name], kind) for name, kind in types.items()]
            yield pa.RecordBatch.from_arrays([*batch.columns, *arrays], [*batch.schema.names, *types])

    return _map_in_arrow(table, extended, schema)


def _map_in_arrow(
    table: "DataFrame", function: Callable[[Iterator[Any]], Iterator[Any]], schema: Any
) -> "DataFrame":
    """`mapInArrow` itself takes a dot in a column's name for a path, so it is given numbered columns."""
    names = table.columns
    numbered = table.toDF(*(f"column_{position}" for position in range(len(names))))
    return numbered.mapInArrow(
        lambda batches: function(each.rename_columns(names) for each in batches), schema
    )


def _text_column(table: "DataFrame", text_field: str) -> Any:
    names = [name for name, kind in table.dtypes if kind == "string"]
    if text_field not in names:
        raise SpanwatchError(
            f"no text column is named {text_field!r}; choose one of {names} with {setting('text_field')}"
        )
    return table[table.columns.index(text_field)]
