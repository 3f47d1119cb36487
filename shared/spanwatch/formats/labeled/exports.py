"""Records with offsets, as doccano, Prodigy, Presidio, spaCy and Label Studio write them."""

from collections.abc import Callable
from functools import lru_cache
from operator import index, itemgetter
from typing import Any

import msgspec

from spanwatch.formats.items import LeftOut, malformed
from spanwatch.formats.labeled import label_studio
from spanwatch.formats.labeled.offsets import Annotation, in_code_points
from spanwatch.parsing import Fields, json_object
from spanwatch.parsing.codecs import Row
from spanwatch.parsing.parser import missing_text
from spanwatch.records import Span

LIST_KEYS = ("label", "labels", "entities", "annotations", "analyzer_results", "privacy_mask")
_DOCCANO_KEYS = ("label", "labels", "annotations", "relations")  # With `entities` alone, it is spaCy's.
_EDGE_KEYS = {
    "start": "end",
    "start_offset": "end_offset",
    "start_position": "end_position",
    "start_char": "end_char",
    "startOffset": "endOffset",
    "begin": "end",
}
_LABEL_KEYS = ("label", "entity_type", "entity_group", "entity", "type", "tag")
_QUOTE_KEYS = ("text", "entity_value")
_NOT_ANNOTATIONS = ("tokens", "predictions", "drafts", "relations", "versions", "input_spans")
_PRODIGY_VIEWS_OF_NO_SPANS = ("classification", "choice", "text", "text_input", "html")


class _Annotations(msgspec.Struct, array_like=True):
    """msgspec works out a plain `list[Annotation]` anew at each call, but a struct only once."""

    spans: list[Annotation]


def recognize(record: Row) -> str | None:
    """The tool that wrote a record that has no plain `spans`, or that has a verdict on them."""
    is_ours = "snapshot" in record or "retract" in record
    if record.get("answer") in ("accept", "reject", "ignore") and not is_ours:
        return "prodigy"
    if "spans" in record:
        return None
    if label_studio.is_task(record):
        return "label-studio"
    for key in LIST_KEYS:
        if key in record and (_holds_offsets(record[key]) or (record[key] == [] and "tokens" not in record)):
            return "doccano"
    return None


def text_and_spans(record: Row, fields: Fields, tool: str) -> tuple[str, list[Span]]:
    which = "this record" if tool == "presidio" else f"this {tool} record"  # Many others write `spans` too.
    try:
        text, spans = TOOLS[tool](record, fields)
        annotations = _checked(spans)
    except KeyError as error:
        raise malformed(f"{which} lacks the field `{error.args[0]}`") from None
    except (TypeError, AttributeError, msgspec.ValidationError):
        raise malformed(f"a span of {which} is not two whole numbers and a label's name") from None
    if not isinstance(text, str):
        raise missing_text(fields.text)
    if not annotations and "spans" not in record:
        check_no_annotations(record)
    return text, in_code_points(text, annotations, usually_utf16=tool == "doccano")


def _checked(spans: list[Any]) -> list[Annotation]:
    try:
        return msgspec.convert([spans], _Annotations, strict=False).spans
    except msgspec.ValidationError:  # A table's offsets may be numpy's integers.
        return msgspec.convert(msgspec.to_builtins([spans], enc_hook=index), _Annotations, strict=False).spans


def check_no_annotations(record: Row) -> None:
    """A record teaches that its text has no span only if no other field looks as if it held some."""
    for key, value in record.items():
        if key not in _NOT_ANNOTATIONS and _holds_offsets(value):
            raise malformed(
                f"`{key[:40]}` seems to hold annotations, which are not read there; name it `spans`"
            )


def check_annotated_in_doccano(record: Row) -> None:
    """For a record with no span. doccano exports a text that nobody has looked at in just the same way."""
    is_doccanos = any(isinstance(record.get(key), list) for key in _DOCCANO_KEYS)
    if is_doccanos and "spans" not in record and not record.get("annotation_approver"):
        raise LeftOut('it may not be annotated in doccano; add "spans": [] to teach that a text holds none')


def _holds_offsets(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    for each in value:
        if isinstance(each, dict) and not each.keys().isdisjoint(_EDGE_KEYS):
            return True
        if isinstance(each, list | tuple) and each and isinstance(each[0], int | float):
            return True
    return False


def _prodigy(record: Row, fields: Fields) -> tuple[Any, list[Any]]:
    if record.get("answer", "accept") != "accept":
        raise LeftOut("not accepted in Prodigy")
    view = record.get("_view_id")
    if view in ("ner", "spans"):
        raise malformed("a yes-or-no answer about one span does not label a whole text; use ner.correct")
    if view in _PRODIGY_VIEWS_OF_NO_SPANS and not record.get("spans"):
        raise malformed(f"Prodigy's view `{view}` asks for no spans")
    return _text(record, fields), list(map(_as_tuple, record.get("spans") or ()))


def _doccano(record: Row, fields: Fields) -> tuple[Any, list[Any]]:
    lists = [record[key] for key in LIST_KEYS if isinstance(record.get(key), list)]
    if not lists:
        raise KeyError("label")
    # A string is a label of the whole text.
    spans = [_as_tuple(span) for spans in lists for span in spans if not isinstance(span, str)]
    return _text(record, fields), spans


def _presidio(record: Row, fields: Fields) -> tuple[Any, list[Any]]:
    return _text(record, fields), list(map(_as_tuple, record["spans"]))


TOOLS: dict[str, Callable[[Row, Fields], tuple[Any, list[Any]]]] = {
    "doccano": _doccano,
    "prodigy": _prodigy,
    "presidio": _presidio,
    "label-studio": label_studio.text_and_spans,
}


def _text(record: Row, fields: Fields) -> Any:
    if fields.text in record:
        return record[fields.text]
    nested = json_object.find(record, fields.text)
    return nested or record.get("full_text") or record.get("source_text") or record.get("data")


def _as_tuple(span: Any) -> Any:
    """A span's start, end and label, and its text if it has that, under whichever keys."""
    return _getter(tuple(span))(span) if isinstance(span, dict) else span


@lru_cache(maxsize=64)
def _getter(keys: tuple[str, ...]) -> Callable[[Row], Any]:
    start = next((key for key in _EDGE_KEYS if key in keys), "start")
    label = next((key for key in _LABEL_KEYS if key in keys), "label")
    return itemgetter(start, _EDGE_KEYS[start], label, *[key for key in _QUOTE_KEYS if key in keys][:1])
