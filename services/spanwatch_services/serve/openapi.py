"""The OpenAPI description of the paths that programs call. The pages' own paths are not an interface."""

from importlib.metadata import version
from typing import Any

import msgspec

from spanwatch.records import Span
from spanwatch_services.settings.settings import KEYS, Settings

Json = dict[str, Any]

_TEXT: Json = {"type": "string"}
_REFUSALS = {
    "400": "A record or the query can't be used. Nothing else in the request was done.",
    "401": "The token is missing or wrong.",
    "403": "A server without a token was called from another site, or by a name other than localhost.",
    "408": "The body came too slowly.",
    "413": "The body is over `max_request_bytes`, or the array is too long.",
    "503": "The server is busy, or has no model yet. Try again after `Retry-After` seconds.",
}


def description(settings: Settings) -> Json:
    label = _operation("label", "Mark the spans in each record.", "LabeledRecord")
    label["parameters"] = [
        _flag(key, KEYS[key].description, getattr(settings, key)) for key in ("confidence", "fields")
    ]
    mask = _operation("mask", "Mask personal data, secrets, and what the model labels.", "MaskedRecord")
    mask["parameters"] = [_flag("model", "Mask the model's spans too.", not settings.mask_without_model)]
    logs = _operation("logs", "Parse each text as a log entry, and learn its template.", "LogEntry")
    return {
        "openapi": "3.1.0",
        "info": {"title": "spanwatch", "version": version("spanwatch")},
        "security": [{"token": []}] if settings.token else [],
        "paths": {
            "/v1/label": {"post": label},
            "/v1/mask": {"post": mask},
            "/v1/logs": {"post": logs},
            "/livez": {"get": _plain("live", "Succeeds while the server answers.") | {"security": []}},
            "/readyz": {
                "get": _plain("ready", "Succeeds once the server has the model that it needs.")
                | {"security": []}
            },
            "/metrics": {"get": _plain("metrics", "Metrics, for Prometheus.")},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": _schemas(settings.text_field),
        },
    }


def _schemas(text_field: str) -> Json:
    _, span = msgspec.json.schema_components([Span])
    spans = _array(_named("Span"))
    string = {"oneOf": [_TEXT, _array(_TEXT)]}
    return span | {
        "Record": _object(
            "A text, or else a list of symbols. Other fields come back in the answer.",
            {text_field: _TEXT, "symbols": _array(_TEXT)},
        )
        | {"examples": [{text_field: "ship 2 lamps to 9 Elm St"}]},
        "LabeledRecord": _object(
            "The record, its spans, and the id of the snapshot that found them.",
            {
                text_field: _TEXT,
                "spans": spans,
                "snapshot": _TEXT,
                "fields": {"type": "object", "additionalProperties": _array(string)},
                "template": string,
            },
            required=["spans", "snapshot"],
        ),
        "MaskedRecord": _object(
            "The record with every field masked. The spans are those of the masks, in the masked text.",
            {text_field: _TEXT, "spans": spans},
            required=["spans"],
        ),
        "LogEntry": _object(
            "`replaces` lists the ids of templates that have merged into this one.",
            dict.fromkeys(("text", "template", "template_id", "time", "level", "stream"), _TEXT)
            | {"spans": spans, "replaces": _array(_TEXT), "unmatched": {"type": "boolean"}},
            required=["text", "template", "template_id", "spans"],
        ),
        "Error": _object(
            "`error` is for people, and `reason` for programs. `index` is that of an array's bad record.",
            {"error": _TEXT, "reason": _TEXT, "index": {"type": "integer"}},
            required=["error", "reason"],
        ),
    }


def _operation(name: str, summary: str, answer: str) -> Json:
    refusals = {
        status: {"description": meaning, "content": _json(_named("Error"))}
        for status, meaning in _REFUSALS.items()
    }
    done = {
        "description": "A record for a record, and an array for an array.",
        "content": _one_or_many(answer),
    }
    return {
        "operationId": name,
        "summary": summary,
        "requestBody": {"required": True, "content": _one_or_many("Record")},
        "responses": {"200": done, **refusals},
    }


def _flag(name: str, meaning: str, default: bool) -> Json:
    schema = {"type": "boolean", "default": default}
    return {"name": name, "in": "query", "description": meaning, "schema": schema}


def _plain(name: str, summary: str) -> Json:
    answer = {"description": "Success.", "content": {"text/plain": {"schema": _TEXT}}}
    return {"operationId": name, "summary": summary, "responses": {"200": answer}}


def _object(meaning: str, properties: Json, required: list[str] | None = None) -> Json:
    return {"type": "object", "description": meaning, "properties": properties, "required": required or []}


def _one_or_many(name: str) -> Json:
    return _json({"oneOf": [_named(name), _array(_named(name))]})


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
