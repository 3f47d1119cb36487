"""Label Studio's exports: JSON, which nests `data` and `annotations`, and the flat JSON-MIN and CSV."""

from typing import Any

from spanwatch.formats.items import LeftOut, malformed
from spanwatch.parsing import Fields
from spanwatch.parsing.codecs import Row

_NOT_ANNOTATED = "not annotated in Label Studio"
_LABEL_KEYS = ("labels", "taxonomy", "hypertextlabels", "paragraphlabels")


def is_task(record: Row) -> bool:
    return _is_nested(record) or "annotation_id" in record or any(map(_is_regions, record.values()))


def text_and_spans(record: Row, fields: Fields) -> tuple[Any, list[Any]]:
    if _is_nested(record):
        data, name = record["data"], fields.text.removeprefix("data.")
        if name not in data and len(texts := [key for key in data if isinstance(data[key], str)]) == 1:
            name = texts[0]
        regions = [
            result["value"] for result in _chosen(record)["result"] if "start" in result.get("value", ())
        ]
    else:
        data, name = record, fields.text
        regions = [region for value in record.values() if _is_regions(value) for region in value]
        if not regions and record.get("annotation_id") in (None, ""):
            raise LeftOut(_NOT_ANNOTATED)
    spans = [
        (region["start"], region["end"], label, region.get("text"))
        for region in regions
        for label in region.get("labels") or _other_labels(region, regions)
    ]
    return data.get(name), spans


def _is_nested(record: Row) -> bool:
    return isinstance(record.get("data"), dict) and ("annotations" in record or "completions" in record)


def _is_regions(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "start" in first and not first.keys().isdisjoint(_LABEL_KEYS)


def _chosen(task: Row) -> Row:
    """Of the finished annotations, the ground truth, or else the last."""
    chosen = None
    for each in task.get("annotations") or task.get("completions") or ():
        is_finished = not (each.get("was_cancelled") or each.get("skipped"))
        if is_finished and (chosen is None or each.get("ground_truth") or not chosen.get("ground_truth")):
            chosen = each
    if chosen is None:
        raise LeftOut(_NOT_ANNOTATED)
    return chosen


def _other_labels(region: Row, regions: list[Row]) -> list[str]:
    if paths := region.get("taxonomy"):
        return ["/".join(path) for path in paths]
    if region.get("hypertextlabels") or region.get("paragraphlabels"):
        raise malformed("the offsets of HyperText and Paragraphs count within an element; annotate as Text")
    edges = region["start"], region["end"]
    if any(
        (each["start"], each["end"]) == edges and (each.get("labels") or each.get("taxonomy"))
        for each in regions
    ):
        return []  # A note or a choice about a span that has its label in another result.
    types = ", ".join(f"`{key[:30]}`" for key in region if key not in ("start", "end", "text")) or "`text`"
    raise malformed(f"a region has {types}, and no label of the types that are read, Labels and Taxonomy")
