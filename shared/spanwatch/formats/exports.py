"""The JSON that annotation tools export: doccano, Prodigy and Label Studio. Its fields tell which."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import msgspec

from spanwatch.errors import BadRecord
from spanwatch.formats.labeled import message
from spanwatch.formats.stream import LeftOut, malformed
from spanwatch.parsing import Fields, json_object
from spanwatch.parsing.parser import missing_text
from spanwatch.records import SpanTuple

Record = dict[str, Any]
Quoted = tuple[int, int, str, str | None]
"""A span's start, end and label, and its text where the tool recorded that."""

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_checked_spans = msgspec.json.Decoder(list[Quoted], strict=False).decode
_DOCCANO_KEYS = ("label", "labels", "entities")


def convert(value: bytes, fields: Fields, tool: str | None = None) -> bytes:
    """A tool's record as a training record. Anything else is returned for the parser to judge."""
    if tool is None and _is_plain(value):
        return value
    value = value.removeprefix(codecs.BOM_UTF8)
    try:
        json_object.utf8(value)
        json_object.members(value)
        record = msgspec.json.decode(value)
    except (BadRecord, msgspec.DecodeError):
        return value
    tool = tool or _recognize(record)
    if tool is None:
        return value
    try:
        text, spans = TOOLS[tool](record, fields)
        spans = _checked_spans(msgspec.json.encode(spans))
    except KeyError as error:
        raise malformed(f"this {tool} record lacks the field `{error.args[0]}`") from None
    except (TypeError, AttributeError, msgspec.ValidationError):
        raise malformed(f"a span of this {tool} record is not two whole numbers and a label's name") from None
    if not isinstance(text, str):
        raise missing_text(fields.text)
    marks = _in_code_points(text, spans, usually_utf16=tool == "doccano")
    return message(fields, text, marks, record.get(fields.id), record.get("retract"))


def _is_plain(value: object) -> bool:
    """Whether a message shows at a glance that it needs no converting."""
    return isinstance(value, bytes) and b'"spans"' in value and b'"answer"' not in value


def _recognize(record: Record) -> str | None:
    is_ours = "snapshot" in record or "retract" in record
    if record.get("answer") in ("accept", "reject", "ignore") and not is_ours:
        return "prodigy"
    if "spans" in record:
        return None
    is_task = isinstance(record.get("data"), dict) and ("annotations" in record or "completions" in record)
    if is_task or "annotation_id" in record or any(map(_is_regions, record.values())):
        return "label-studio"
    lists = [record[key] for key in _DOCCANO_KEYS if isinstance(record.get(key), list)]
    return "doccano" if any(not any(isinstance(each, str) for each in items) for items in lists) else None


def _prodigy(record: Record, fields: Fields) -> tuple[Any, list[Any]]:
    if record.get("answer", "accept") != "accept":
        raise LeftOut("not accepted in Prodigy")
    if record.get("_view_id") == "ner":
        raise malformed("a yes-or-no answer about one span does not label a whole text; use ner.correct")
    spans = record.get("spans") or []
    return record.get(fields.text), [(s["start"], s["end"], s["label"], s.get("text")) for s in spans]


def _doccano(record: Record, fields: Fields) -> tuple[Any, list[Any]]:
    lists = [record[key] for key in _DOCCANO_KEYS if isinstance(record.get(key), list)]
    if not lists:
        raise KeyError("label")
    spans = [
        (*span, None)
        if isinstance(span, list)
        else (
            span.get("start_offset", span.get("start")),
            span.get("end_offset", span.get("end")),
            span["label"],
            None,
        )
        for items in lists
        for span in items
        if not isinstance(span, str)  # A label of the whole text.
    ]
    return record.get(fields.text, record.get("data")), spans


def _label_studio(record: Record, fields: Fields) -> tuple[Any, list[Any]]:
    if isinstance(data := record.get("data"), dict):
        annotations = record.get("annotations") or record.get("completions") or []
        finished = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
        if not finished:
            raise LeftOut("not annotated in Label Studio")
        chosen = max(reversed(finished), key=lambda each: bool(each.get("ground_truth")))
        regions = [result["value"] for result in chosen["result"] if "labels" in result.get("value", ())]
        texts = [name for name, value in data.items() if isinstance(value, str)]
        name = fields.text.removeprefix("data.")
        name = texts[0] if name not in data and len(texts) == 1 else name
    else:  # The JSON-MIN export.
        data, name = record, fields.text
        regions = [region for value in record.values() if _is_regions(value) for region in value]
    return data.get(name), [
        (r["start"], r["end"], label, r.get("text")) for r in regions for label in r["labels"]
    ]


def _is_regions(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(v, dict) and {"start", "labels"} <= v.keys() for v in value
    )


TOOLS: dict[str, Callable[[Record, Fields], tuple[Any, list[Any]]]] = {
    "doccano": _doccano,
    "prodigy": _prodigy,
    "label-studio": _label_studio,
}


def _in_code_points(text: str, spans: list[Quoted], usually_utf16: bool) -> list[SpanTuple]:
    """Browsers count an emoji as two, and the tools undo that in some versions only. The spans show which."""
    plain = [(start, end, label) for start, end, label, _ in spans]
    if text.isascii():
        return plain
    wide = [match.start() + index for index, match in enumerate(_ASTRAL.finditer(text))]
    shifted = [(a - bisect_left(wide, a), b - bisect_left(wide, b), label) for a, b, label in plain]

    def fit(marks: list[SpanTuple]) -> int:
        return sum(_fit(text, mark, span[3]) for mark, span in zip(marks, spans, strict=True))

    return max((shifted, plain) if usually_utf16 else (plain, shifted), key=fit)


def _fit(text: str, mark: SpanTuple, quoted: str | None) -> int:
    start, end, _ = mark
    if not 0 <= start < end <= len(text):
        return -10
    if quoted is not None and len(quoted) == end - start and text.startswith(quoted, start):
        return 10
    splits_word = sum(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (start, end))
    return -splits_word - text[start].isspace() - text[end - 1].isspace()
