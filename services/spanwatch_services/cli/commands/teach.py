"""`spanwatch teach`: the teaching page on files."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import Files, file_names, reads
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import FileKind, prepare_output
from spanwatch_services.cli.pool import read_sample
from spanwatch_services.settings.groups.knowledge import KnowledgeSettings
from spanwatch_services.settings.settings import Settings

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.labeling import Model
    from spanwatch_services.teaching.examples import Record

EXAMPLES = FileKind("JSON Lines of training records", re.compile(rb"(\xef\xbb\xbf)?\s*(\{|$)"))
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".txt", "")  # Under others, `train` would expect another format.
_MAX_RECORDS, _MAX_LENGTH = 200_000, 30_000_000  # What is held in memory, and so what a search covers.


@with_flags("host", "port", "token", "tokens", KnowledgeSettings)
@reads("unlabeled")
def teach(
    settings: Settings,
    files: Files,
    reading: "ReadOptions",
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="EXAMPLES", help="The file that examples are added to.")
    ],
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Start from this model, which is only read."),
    ] = None,
) -> None:
    """Label raw text in your browser, with a model that learns from each example at once.

    Example: spanwatch teach messages.txt --out examples.jsonl
    """
    from spanwatch_services.teaching import service
    from spanwatch_services.teaching.example_file import ExampleFile
    from spanwatch_services.teaching.file_source import FileSource
    from spanwatch_services.web import server

    if out.suffix.lower() not in _SUFFIXES:
        raise SpanwatchError(f"examples are written as JSON Lines; name the file {out.stem}.jsonl")
    prepare_output(out, EXAMPLES, files)
    token = settings.token or os.environ.get("SPANWATCH_TOKEN") or None
    bound = server.bind(settings.host, settings.port, token)
    records = _records(files, reading)
    source = FileSource(file_names(files), records, ExampleFile(out), _base_model(model, settings))
    service.run(source, bound, token)


def _records(files: list[str], reading: "ReadOptions") -> dict[str, "Record"]:
    import msgspec

    from spanwatch.parsing import json_object
    from spanwatch.picking.sampling import Size
    from spanwatch_services.teaching.examples import Record

    records = {}
    for key, record in read_sample(files, reading, Size(_MAX_RECORDS, _MAX_LENGTH)).items():
        id = json_object.find(json_object.members(record.body), reading["fields"].id)
        records[key] = Record(record.string, id and msgspec.json.decode(id))
    return records


def _base_model(path: Path | None, settings: Settings) -> "Model":
    from spanwatch.labeling import Model, warm_up
    from spanwatch_services.model_store.model_files import load_model

    if path and settings.model_resources():
        raise SpanwatchError(f"{path} has its own knowledge, lists and rules; give them to `train` instead")
    model = load_model(path) if path else Model(**settings.model_options(), **settings.model_resources())
    if settings.tokens not in (None, model.options.tokens):
        raise SpanwatchError(f"{path} cuts texts into {model.options.tokens}; leave out --tokens")
    warm_up(training=True)
    return model
