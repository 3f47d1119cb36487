"""The layout of a line, whichever format it has."""

from spanwatch.log_templates.lines.header import read_header
from spanwatch.log_templates.lines.layout import Layout, Range
from spanwatch.log_templates.lines.structured import read_access_line, read_fields

_MAX_WRAPPERS = 3


def read_layout(shape: str) -> Layout:
    """A message may itself be a log line, as when Docker or syslog wraps a program's output."""
    layout = Layout(Range(0, len(shape)))
    for _ in range(_MAX_WRAPPERS):
        outer = layout.message
        if not (read_access_line(shape, layout) or read_fields(shape, layout)):
            read_header(shape, layout)
        if layout.message == outer:
            break
    return layout
