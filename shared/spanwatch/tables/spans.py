"""Tables to learn from, and tables of spans."""

import logging
from collections.abc import Sequence
from itertools import chain, repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import narwhals as nw

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.formats.items import LeftOut
from spanwatch.formats.labeled.annotations import Annotations
from spanwatch.formats.labeled.token_tags import TOKEN_KEYS
from spanwatch.parsing import Fields
from spanwatch.parsing.data_frames import (
    as_frame,
    column_values,
    named_column,
    row_names,
    table_rows,
    table_strings,
)
from spanwatch.records import TrainingRecord
from spanwatch.tables.building import build_table

if TYPE_CHECKING:
    from spanwatch.labeling import Model, Snapshot

log = logging.getLogger("spanwatch")


def label(
    table: Any,
    model: "Model | Snapshot",
    *,
    text_field: str = "text",
    id_field: str | None = None,
    confidence: bool = False,
) -> Any:
    """A row for each span, with `row`, `start`, `end`, `label` and `text`. A null text has no spans.

    `id_field` names a column of the input to copy to its spans. `confidence` adds that column, and a model
    with word lists adds `value`.
    """
    if not hasattr(model, "label_batch"):
        raise TypeError(f"expected a model, not {type(model).__name__}; open a file with Model.load(path)")
    frame = as_frame(table, text_field)
    found = model.label_batch(table_strings(frame, text_field), confidence)
    spans, counts = list(chain.from_iterable(found)), list(map(len, found))
    columns = {"row": list(chain.from_iterable(map(repeat, row_names(frame), counts)))}
    types = {"row": nw.Int64(), "start": nw.Int64(), "end": nw.Int64(), "label": nw.String()}
    if spans and spans[0].symbols is not None:
        types["symbols"] = nw.List(nw.String())
    else:
        types["text"] = nw.String()
    if confidence:
        types["confidence"] = nw.Float64()
    if model.has_lists:
        types["value"] = nw.String()
    if id_field:
        ids = column_values(named_column(frame, id_field, "id_field"))
        name = f"input_{id_field}" if id_field in types else id_field
        columns[name] = list(chain.from_iterable(map(repeat, ids, counts)))
    columns |= {name: list(map(attrgetter(name), spans)) for name in types if name != "row"}
    return build_table(frame, columns, types)


def training_records(
    table: Any, *, text_field: str = "text", spans_field: str = "spans", tag_names: Sequence[str] = ()
) -> list[TrainingRecord]:
    """The labeled rows, for `Model.learn_batch`, `evaluate` and `cross_validate`.

    Annotations may be in any form that a file's rows may have. A row whose text or spans are null was not
    annotated: it is left out, and counted in the log. `tag_names` name tags that are numbers, from 0 on.
    """
    frame = as_frame(table, text_field)
    if spans_field != "spans":
        named_column(frame, spans_field, "spans_field")
        frame = frame.drop("spans", strict=False).rename({spans_field: "spans"})
    if text_field != "text" or {"symbols", "full_text", *TOKEN_KEYS}.isdisjoint(frame.columns):
        named_column(frame, text_field, "text_field")
    annotations = Annotations(Fields(text=text_field), tag_names=tag_names)
    rows = table_rows(frame)
    records, refused = annotations.parse(rows)
    for index, error in refused.items():
        if not isinstance(error, LeftOut) and rows[index].get(text_field, "") is not None:
            raise BadRecord(error.reason, f"row {row_names(frame)[index]}: {error}")
    if doubt := annotations.doubt():
        raise SpanwatchError(f"the table would only teach that its texts hold no span: {doubt}")
    if refused:
        log.warning("left out the rows that were not annotated: %d of %d", len(refused), len(rows))
    return list(records)
