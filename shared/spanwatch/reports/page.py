"""The shell that all pages share."""

import functools
from typing import Any

import jinja2


def render(template: str, **context: Any) -> str:
    """Fills a template of `templates/`, escaping every value."""
    return _environment().get_template(template).render(context)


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
