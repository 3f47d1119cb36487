"""The `fields` and `template` of a labeled record."""

from typing import Any

from spanwatch.records import Span, String


def fields_and_template(string: String, spans: list[Span]) -> dict[str, Any]:
    """`fields` has each label's values, and `template` has the outermost spans replaced by <label>."""
    fields: dict[str, list[String]] = {}
    kept: list[str] = []
    at = 0
    for span in spans:
        fields.setdefault(span.label, []).append(string[span.start : span.end])
        if span.start >= at:
            kept += [string[at : span.start]] if isinstance(string, str) else string[at : span.start]
            kept.append(f"<{span.label}>")
            at = span.end
    template = "".join(kept) + string[at:] if isinstance(string, str) else kept + string[at:]
    return {"fields": fields, "template": template}
