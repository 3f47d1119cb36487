"""Tables of documents, and tables of their alerts and stories."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import narwhals as nw

from spanwatch import events
from spanwatch.parsing import Fields
from spanwatch.parsing.data_frames import as_frame, row_names
from spanwatch.parsing.table_documents import table_documents
from spanwatch.records import Document
from spanwatch.signatures import lists_options, optional_parameters
from spanwatch.tables.building import TEXTS, TIME, build_table

_SHARED_TYPES = {"documents": nw.Int64(), "p_value": nw.Float64(), "log10_p": nw.Float64(), "streams": TEXTS}
_ALERT_TYPES = {
    **dict.fromkeys(["id", "story", "kind", "status"], nw.String()),
    **dict.fromkeys(["start", "end"], TIME),
    **_SHARED_TYPES,
}
_STORY_TYPES = {
    **dict.fromkeys(["story", "kind"], nw.String()),
    **dict.fromkeys(["onset", "peak", "end"], TIME),
    **_SHARED_TYPES,
}


def _fields(
    text_field: str = "text",
    time_field: str = "time",
    stream_field: str = "stream",
    author_field: str = "author",
    level_field: str = "level",
    watch: str | Sequence[str] = (),
    time_format: str | None = None,
    timezone: str | None = None,
) -> Fields:
    return Fields(
        text=text_field,
        time=time_field,
        stream=stream_field,
        author=author_field,
        level=level_field,
        watch=(watch,) if isinstance(watch, str) else tuple(watch),
        time_format=time_format,
        timezone=timezone,
    )


@lists_options(_fields)
def documents(table: Any, **columns: Any) -> list[Document]:
    """The rows as documents, for `Detector` and `find_reuse`. Rows with no text or time are left out."""
    return table_documents(table, _fields(**columns))


@lists_options(_fields, events.Options)
def detect_events(table: Any, frame: str | float | timedelta = "5m", **options: Any) -> Any:
    """A row for each alert that a detector would raise. `rows` names its examples.

    The options are the names of the columns, and then those of `spanwatch.events.Options`.
    """
    found, options = _documents(table, options)
    alerts = events.detect_events(found, frame, **options)
    return _as_table(table, alerts, _ALERT_TYPES, [[each.id for each in alert.examples] for alert in alerts])


@lists_options(_fields, events.Options)
def find_stories(table: Any, frame: str | float | timedelta = "5m", **options: Any) -> Any:
    """A row for each story, with hindsight, in order of onset. `rows` names all of its documents.

    The options are the names of the columns, and then those of `spanwatch.events.Options`.
    """
    found, options = _documents(table, options)
    stories = events.find_stories(found, frame, **options)
    return _as_table(table, stories, _STORY_TYPES, [sorted(story.document_ids) for story in stories])


def _documents(table: Any, options: dict[str, Any]) -> tuple[list[Document], dict[str, Any]]:
    """The documents, each with its position for an id, and the options that are left for the detector."""
    names = {each.name for each in optional_parameters(_fields)}
    fields = _fields(**{name: value for name, value in options.items() if name in names})
    others = {name: value for name, value in options.items() if name not in names}
    return table_documents(table, fields, by_position=True), others


def _as_table(table: Any, results: Sequence[Any], types: dict[str, Any], positions: list[list[int]]) -> Any:
    frame = as_frame(table)
    names = row_names(frame)
    phrases = [[phrase.text for phrase in result.phrases] for result in results]
    columns = {
        "phrase": [texts[0] if texts else None for texts in phrases],
        **{name: [getattr(result, name) for result in results] for name in types},
        "phrases": phrases,
        "rows": [[names[at] for at in each if at is not None] for each in positions],
    }
    return build_table(
        frame, columns, types | {"phrase": nw.String(), "phrases": TEXTS, "rows": nw.List(nw.Int64())}
    )
