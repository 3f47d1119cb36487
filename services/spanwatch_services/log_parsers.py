"""A log parser as the settings describe it, and its file of templates."""

from pathlib import Path
from typing import Any

from spanwatch.errors import BadRecord, SpanwatchError, setting
from spanwatch.formats import BadLine, read_batches
from spanwatch.log_templates import LogParser, SharedTemplates
from spanwatch_services.errors import explaining_os_errors
from spanwatch_services.settings.settings import Settings


def make_parser(
    settings: Settings, templates: Path | None, shared: SharedTemplates | None = None
) -> LogParser:
    """A parser that starts from this file of templates, if any, and is taught the settings' examples."""
    if settings.frozen and not (templates or shared or settings.log_examples):
        raise SpanwatchError(f"there are no templates to freeze; name their file with {setting('templates')}")
    options: dict[str, Any] = {
        "frozen": settings.frozen,
        "max_templates": settings.max_templates,
        "time_format": settings.time_format,
        "timezone": settings.timezone,
        "shared": shared,
    }
    parser = load_parser(templates, **options) if templates else LogParser(**options)
    parser.synchronize()
    if settings.log_examples:
        _teach(parser, settings.log_examples)
    return parser


def load_parser(templates: Path, **options: Any) -> LogParser:
    with explaining_os_errors(f"can't read the templates {templates}"):
        return LogParser.load(templates, **options)


def _teach(parser: LogParser, examples: Path) -> None:
    for batch in read_batches(examples, "training"):
        for line, example in zip(batch.lines, batch.records, strict=True):
            try:
                parser.teach(example)
            except BadRecord as error:
                raise BadLine(batch.file, line, error) from None
