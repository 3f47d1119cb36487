"""The shell that all pages share."""

import functools
import os
from pathlib import Path
from typing import Any

import jinja2

from spanwatch.errors import SpanwatchError


def render(template: str, **context: Any) -> str:
    """Fills a template of `templates/`, escaping every value."""
    return _environment().get_template(template).render(context)


def write_page(path: str | os.PathLike[str], html: str) -> None:
    try:
        Path(path).write_text(html, encoding="utf-8", errors="replace")
    except OSError as error:
        raise SpanwatchError(f"can't write {path}: {error.strerror}") from None


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spanwatch.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = lambda fraction: f"{100 * fraction:.1f}"
    return environment
