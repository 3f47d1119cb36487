"""What commands show on a terminal. Users' text stays text: no markup is read and no escape gets through."""

import functools
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from spanwatch.errors import SpanwatchError, reword

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from spanwatch.records import Span, String

# Control characters, line separators, and the marks that reverse the direction of the text after them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Mid tones of the 256-color palette, which read on both dark and light backgrounds.
_colors = itertools.cycle([33, 166, 35, 170, 37, 136, 99, 167, 70, 31, 205, 130])
_closed_pipe_ends_command = True


def harmless(text: str) -> str:
    """The text on one line, with whatever a terminal would obey spelled out, as `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


@functools.lru_cache(maxsize=4096)
def label_color(label: str) -> str:
    """A rich style. Labels take the colors in the order in which they are first shown."""
    return f"color({next(_colors)})"


def colored_spans(string: "String", spans: Iterable["Span | dict[str, Any]"]) -> "Text":
    """The string as `ship to [9 Elm Ave](address)`, each span in its label's color."""
    import msgspec
    from rich.text import Text

    from spanwatch.nesting import walk
    from spanwatch.records import Span

    text, styles = Text(), [""]
    for step, part in walk(string, [msgspec.convert(span, Span) for span in spans]):
        if isinstance(part, str):
            text.append(harmless(part), styles[-1])
        elif step == "open":
            styles.append(f"bold {label_color(part.label)}")
            text.append("[", f"dim {label_color(part.label)}")
        else:
            styles.pop()
            sure = "" if part.confidence is None else f" {part.confidence:.0%}"
            text.append(f"]({harmless(part.label)}{sure})", f"dim {label_color(part.label)}")
    return text


def label_name(label: str) -> "Text":
    from rich.text import Text

    return Text(harmless(label), label_color(label))


def console(stderr: bool = False) -> "Console":
    """A console that prints strings as they are."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a terminal that is not UTF-8.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def table(first: str, *numbers: str) -> "Table":
    """A table with a column of names and columns of numbers."""
    from rich import box
    from rich.table import Column, Table

    columns = [Column(first, overflow="fold"), *(Column(name, justify="right") for name in numbers)]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def note(message: str) -> None:
    """Tells the user, on standard error. A setting that the library names is spelled as its flag."""
    message = reword(message, lambda name: "--" + name.replace("_", "-"))
    print(f"spanwatch: {harmless(message)}", file=sys.stderr)


def ignore_closed_pipe() -> None:
    """From now on, drop the output that nobody reads any more, instead of ending the command."""
    global _closed_pipe_ends_command
    _closed_pipe_ends_command = False


def write_output(lines: bytes) -> None:
    """Writes to standard output at once. On the error of a closed pipe, typer exits quietly."""
    try:
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        if _closed_pipe_ends_command:
            raise
        _discard_output()
    except OSError as error:
        _discard_output()  # Or Python would try again, and complain, as it exits.
        raise SpanwatchError(f"can't write the output: {error.strerror}") from None


def write_json(value: dict[str, Any]) -> None:
    """On one line. A path in it may not be UTF-8."""
    write_output(json.dumps(value, ensure_ascii=False).encode(errors="replace") + b"\n")


def _discard_output() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def replace_closed_streams() -> None:
    """Python sets a standard stream that is closed, as by `>&-`, to None. Make using it an ordinary error.

    The null device, opened the wrong way round, fails just as a closed descriptor does. Messages are dropped.
    """
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_WRONLY), "r")
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
