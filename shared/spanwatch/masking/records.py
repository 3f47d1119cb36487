"""Mask whole JSON records: the text, every other field at any depth, and the names of fields."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from spanwatch.errors import BadRecord
from spanwatch.masking.cues import (
    NUMERIC_LABELS,
    PLAIN_WORD,
    fits_label,
    label_of_field,
    names_a_quantity,
    words_of_name,
)
from spanwatch.masking.placeholders import PLACEHOLDER
from spanwatch.masking.repeats import Repeats
from spanwatch.masking.spans import JsonSpan, are_spans, move_spans
from spanwatch.masking.texts import MaskedText, TextMasker
from spanwatch.masking.values import Value
from spanwatch.records import Span, UnlabeledRecord
from spanwatch.span_fields import fields_and_template

_decode = msgspec.json.Decoder(float_hook=Raw).decode  # A decimal keeps all of its digits.
_encode = msgspec.json.encode
_PLACE = ("start", "end", "text")
_NAME_KEYS, _VALUE_KEYS = ("name", "Name", "key", "Key", "header", "field"), ("value", "Value", "values")
_NAME, _PLAIN_WORD = re.compile(r"(?:[^\W\d]|[-.]){1,60}"), re.compile(PLAIN_WORD)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[-+][\d:]+)?")


class MaskedRecords(NamedTuple):
    """Each list has an item for each record that was not refused."""

    lines: list[bytes]  # A JSON object on one line.
    texts: list[MaskedText]
    lowest_confidence: list[float]  # Of the model's spans; 1 with none, or if confidence was not asked for.
    metadata: list[Any]
    refused: dict[int, BadRecord]  # By index among all the records.


class _Leaf(msgspec.Struct, gc=False):
    """A string or number of a record, or the name of a field."""

    text: str
    field_label: str | None = None  # What the name of its field says that it holds.
    is_quantity: bool = False  # A JSON number in a field such as `bytes` or `id`.
    is_own_name: bool = False  # The name of one of the record's top-level fields.


class _Record(msgspec.Struct, gc=False):
    text: str
    parts: list[Any]  # Its members, its metadata, and then each span that it came with, less `_PLACE`.
    offsets: dict[str, list[JsonSpan]]  # The `start` and `end` of those spans, by the member that held them.
    leaves: list[_Leaf]


def mask_records(
    masker: TextMasker,
    records: Sequence[UnlabeledRecord],
    metadata: Sequence[Any] | None,
    confidence: bool,
    fields: bool,
) -> MaskedRecords:
    """See `Masker.mask_parsed`. Each distinct string of the batch is scanned once."""
    parsed, refused = [], {}
    for index, record in enumerate(records):
        try:
            parsed.append(_parse(masker, record, metadata[index] if metadata else None))
        except BadRecord as error:
            refused[index] = error

    texts = [record.text for record in parsed]
    distinct = list({*texts, *(leaf.text for record in parsed for leaf in record.leaves)})
    found = {distinct[index]: values for index, values in masker.find(distinct).items()}
    result = MaskedRecords([], [], [], [], refused)
    for each, model_spans in zip(parsed, masker.label(texts, confidence), strict=True):
        text, parts = _mask_parts(masker, each, found, model_spans)
        members = _with_spans(masker, each, parts, text, model_spans, fields)
        result.lines.append(_encode(members))
        result.texts.append(text)
        confidences = [span.confidence for span in model_spans if span.confidence is not None]
        result.lowest_confidence.append(min(confidences, default=1.0))
        result.metadata.append(parts[1])
    return result


def _parse(masker: TextMasker, record: UnlabeledRecord, metadata: Any) -> _Record:
    if not isinstance(record.string, str):
        raise BadRecord("wrong_type", "a record of `symbols` can't be masked; give it a text")
    try:
        members = _decode(record.body)
    except msgspec.ValidationError:
        raise BadRecord("too_large", "the record has a number with too many digits") from None
    parts, offsets = [members, metadata], {}
    for name, spans in members.items():
        if name.endswith("input_spans") and are_spans(spans):
            parts += [{key: value for key, value in span.items() if key not in _PLACE} for span in spans]
            offsets[name] = [{"start": span["start"], "end": span["end"]} for span in spans]
            members[name] = []
    leaves: list[_Leaf] = []
    for part in parts:
        _collect_leaves(masker, part, "", None, leaves)
    return _Record(record.string, parts, offsets, leaves)


def _collect_leaves(
    masker: TextMasker, value: Any, name: str, label: str | None, leaves: list[_Leaf], is_item: bool = False
) -> None:
    """`name` is that of the nearest field, and `label` is what that field or one around it holds.

    `is_item` says that the value stands in a list.
    """
    kind = type(value)
    if kind is str:
        leaves.append(_Leaf(value, label))
    elif kind is dict:
        for key, member in value.items():
            # In {"phones": {"5550143": "home"}}, the name is the value.
            leaves.append(_Leaf(key, label if label in NUMERIC_LABELS else None, is_own_name=not name))
            own = _label_of_name(masker, key)
            if label == "masked":
                own = label
            if own is None and key in _VALUE_KEYS:
                own = _label_of_pair(masker, value)
            inherited = label if own is None or own in masker.unmasked else own
            _collect_leaves(masker, member, key or " ", inherited, leaves)
    elif kind is list:
        for index, item in enumerate(value):
            own = _label_after_name(masker, value, index, is_item) if index % 2 else None
            inherited = label if own is None or own in masker.unmasked or label == "masked" else own
            _collect_leaves(masker, item, name, inherited, leaves, is_item=True)
    elif kind is int or kind is Raw:
        digits = str(value) if kind is int else bytes(value).decode().removesuffix(".0")
        leaves.append(_Leaf(digits, label, names_a_quantity(name)))


def _label_of_name(masker: TextMasker, name: str) -> str | None:
    if masker.fields and (words := words_of_name(name)) in masker.fields:
        masker.fields_seen.add(words)
        return "masked"
    return label_of_field(name)


def _label_of_pair(masker: TextMasker, pair: dict[str, Any]) -> str | None:
    """Headers, variables and a form's fields often come as {"name": "Cookie", "value": "..."}."""
    names = (name for key in _NAME_KEYS if type(name := pair.get(key)) is str)
    return next(filter(None, (_label_of_name(masker, name) for name in names)), None)


def _label_after_name(masker: TextMasker, items: list[Any], index: int, is_item: bool) -> str | None:
    """They also come as [["Cookie", "..."], ["Host", "..."]], or as one list of names and values in turn."""
    name, value = items[index - 1], items[index]
    if len(items) % 2 or type(name) is not str or type(value) is dict or not _NAME.fullmatch(name):
        return None
    label = _label_of_name(masker, name)
    if label is None or type(value) is not str:
        return label
    is_listed_pair = is_item and len(items) == 2
    is_name = _PLAIN_WORD.fullmatch(value) or (_NAME.fullmatch(value) and label_of_field(value))
    return label if is_listed_pair or not is_name else None


def _replace_leaves(value: Any, replacements: Iterator[str | None]) -> Any:
    """A copy, given a replacement or None for each leaf in the order of `_collect_leaves`."""
    kind = type(value)
    if kind is dict:
        copy: dict[str, Any] = {}
        for key, member in value.items():
            name = next(replacements) or key
            while name in copy:  # Two names have the same mask.
                name += f" {len(copy)}"
            copy[name] = _replace_leaves(member, replacements)
        return copy
    if kind is list:
        return [_replace_leaves(item, replacements) for item in value]
    if kind is str or kind is int or kind is Raw:
        return next(replacements) or value
    return value


def _mask_parts(
    masker: TextMasker, record: _Record, found: dict[str, list[Value]], model_spans: list[Span]
) -> tuple[MaskedText, list[Any]]:
    """The masked text, and the record's parts with all their leaves masked."""
    in_text = found.get(record.text, []) + masker.values_of_spans(record.text, model_spans)
    in_leaves = {
        index: values
        for index, leaf in enumerate(record.leaves)
        if (leaf.field_label or leaf.text in found) and (values := _values_of_leaf(leaf, found))
    }
    if not in_text and not in_leaves:
        return MaskedText(record.text, [], []), record.parts

    elsewhere: list[Value] = []
    for index, values in in_leaves.items():
        if record.leaves[index].text != record.text:
            elsewhere += values
        elif record.leaves[index].field_label:
            in_text += values
    repeats = Repeats(in_text + elsewhere)
    if elsewhere or any(value.evidence == "context" for value in in_text):  # Else the scan found each repeat.
        in_text += repeats.find(record.text)
    text = masker.replace(record.text, in_text)
    replacements: list[str | None] = []
    for index, leaf in enumerate(record.leaves):
        values = in_leaves.get(index, [])
        if leaf.text == record.text and not leaf.is_own_name:
            replacements.append(text.text if text.spans else None)
            continue
        if not leaf.is_own_name and not _TIMESTAMP.fullmatch(leaf.text):
            values = [*values, *repeats.find(leaf.text)]
        replacements.append(masker.replace(leaf.text, values).text if values else None)
    return text, _replace_leaves(record.parts, iter(replacements))


def _values_of_leaf(leaf: _Leaf, found: dict[str, list[Value]]) -> list[Value]:
    values = found.get(leaf.text, [])
    if leaf.is_quantity:
        values = [value for value in values if value.evidence != "guess"]
    label = leaf.field_label
    if label and fits_label(label, leaf.text) and not PLACEHOLDER.fullmatch(leaf.text):
        return [*values, Value(0, len(leaf.text), label, leaf.text, "context")]
    return values


def _with_spans(
    masker: TextMasker,
    record: _Record,
    parts: list[Any],
    text: MaskedText,
    model_spans: list[Span],
    fields: bool,
) -> dict[str, Any]:
    """The record's members, with the spans that it came with moved, and ours added."""
    members, _, *earlier = parts
    details = iter(earlier)
    for name, offsets in record.offsets.items():
        originals = [place | next(details) for place in offsets]
        members[name] = move_spans(originals, text)
        _renew_fields(members, originals, members[name])

    others: list[JsonSpan] = []
    if masker.snapshot:
        others = move_spans(msgspec.to_builtins([s for s in model_spans if s.label in masker.unmasked]), text)
        members["snapshot"] = masker.snapshot.id
    elif "input_spans" in record.offsets:  # Nothing has labeled the record anew, so its spans stand.
        others = members.pop("input_spans")
    members["spans"] = text.spans
    if others:
        spans = msgspec.to_builtins(text.spans) + others
        members["spans"] = sorted(spans, key=lambda span: (span["start"], -span["end"]))
    if fields:
        spans = (
            [Span(s["start"], s["end"], str(s.get("label"))) for s in members["spans"]]
            if others
            else text.spans
        )
        members |= fields_and_template(text.text, spans)
    return members


def _renew_fields(members: dict[str, Any], originals: list[JsonSpan], moved: list[JsonSpan]) -> None:
    """The `fields` that labeling made from the record's spans hold the same pieces of values."""
    labels = {str(span.get("label")) for span in originals}
    for name, fields in members.items():
        if name.endswith("fields") and type(fields) is dict and fields and labels.issuperset(fields):
            members[name] = {label: [] for label in fields}
            for span in moved:
                members[name].get(str(span.get("label")), []).append(span["text"])
