"""Parquet, a few thousand rows at a time. A row's number stands in for its line."""

import json
from collections.abc import Iterator
from typing import Any

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.extras import import_extra
from spanwatch.formats.items import Items, Request
from spanwatch.formats.stream import Source
from spanwatch.formats.tabular.columns import as_rows, field_names
from spanwatch.parsing.data_frames import as_frame, bytes_as_text, column_values

_ROWS_AT_ONCE = 4096
_YEAR_1973 = 10**8


def read(source: Source, request: Request) -> Iterator[Items]:
    pyarrow = import_extra("pyarrow", "parquet", f"reading {source.name}")
    parquet = import_extra("pyarrow.parquet", "parquet", f"reading {source.name}")
    try:
        file = parquet.ParquetFile(source.seekable_file())
        names = field_names(file.schema_arrow.names, request)
        tag_names = _tag_names(file.schema_arrow.metadata or {}) if request.kind == "training" else {}
        types = zip(names, file.schema_arrow.types, strict=True)
        binary = {name for name, kind in types if "binary" in str(kind)}  # Some programs store strings so.
        first = 1
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            frame = as_frame(pyarrow.Table.from_batches([batch]).rename_columns(names))
            columns = {name: column_values(frame[name]) for name in names if name}
            for name in binary & columns.keys():
                columns[name] = bytes_as_text(columns[name])
            for name in tag_names.keys() & columns.keys():
                columns[name] = [_named(tags, tag_names[name]) for tags in columns[name]]
            texts = columns.get(request.fields.text, ())
            if None in texts:  # As an empty cell of any other table.
                columns[request.fields.text] = ["" if text is None else text for text in texts]
            time = request.fields.time
            if request.kind == "documents" and time in columns and frame[time].dtype.is_numeric():
                columns[time] = _small_as_text(columns[time])
            rows = as_rows(names, zip(*columns.values(), strict=True), request)
            items = Items(range(first, first + len(rows)), rows)
            yield items if request.kind == "unlabeled" or all(texts) else _without_empty_rows(items)
            first += len(rows)
    except BadRecord as error:
        raise SpanwatchError(f"{source.name}: {error}") from None
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise SpanwatchError(f"can't read {source.name} as Parquet: {error}") from None


def _small_as_text(times: list[Any]) -> list[Any]:
    """As in CSV, so that a spreadsheet's count of days is not taken for a time in 1970."""
    return [str(time) if time is not None and time < _YEAR_1973 else time for time in times]


def _without_empty_rows(items: Items) -> Items:
    kept = [at for at, row in enumerate(items.values) if any(cell not in (None, "") for cell in row.values())]
    return Items([items.lines[at] for at in kept], [items.values[at] for at in kept])


def _tag_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """For each column of numbered tags, their names, which Hugging Face stores in the file's schema."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        items = {
            name: each[0] if isinstance(each, list) else each.get("feature", {})
            for name, each in features.items()
        }
        return {name: item["names"] for name, item in items.items() if "names" in item}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def _named(tags: Any, names: list[str]) -> Any:
    if isinstance(tags, list) and all(type(tag) is int and 0 <= tag < len(names) for tag in tags):
        return [names[tag] for tag in tags]
    return tags
