"""The options that say how to read input files, shared by every command that reads them."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from spanwatch.formats import BadLine, ReadOptions

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files to read, plain or .gz; - is standard input.")
]
Command = Callable[..., None]

_LABELED = "jsonl, json, conll, xml, fasta, markers, doccano, prodigy, label-studio"
_UNLABELED = "jsonl, json, csv, tsv, lines, fasta"


def _option(name: str, default: Any, metavar: str | None, help: str) -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=help, rich_help_panel="Input")
    annotation = Annotated[str | None if default is None else type(default), option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _options(kinds: tuple[str, ...]) -> list[inspect.Parameter]:
    names = ", ".join(_LABELED if kind == "training" else _UNLABELED for kind in kinds)
    formats = ", ".join(dict.fromkeys(names.split(", ")))
    options = [
        _option("format", None, "NAME", f"One of {formats}. By default the extension and content decide."),
        _option("text_field", "text", "NAME", "The field or column with the text; a.b is a nested field."),
        _option("id_field", "id", "NAME", "The field or column with the record's id."),
    ]
    if "documents" in kinds:
        options += [
            _option("time_field", "time", "NAME", "The field or column with the time."),
            _option("stream_field", "stream", "NAME", "The field or column that names the source."),
            _option("time_format", None, "FORMAT", "For times not in ISO 8601 or epoch: '%d/%m/%Y %H:%M'."),
        ]
    if "training" in kinds or "documents" in kinds:
        uses = {"training": "label the lines that it matches", "documents": "give a line's time and text"}
        use = ", or ".join(uses[kind] for kind in kinds if kind in uses)
        options.append(_option("pattern", None, "REGEX", f"A regular expression whose named groups {use}."))
    return [
        *options,
        _option("encoding", None, "NAME", "The files' encoding if not UTF-8, such as cp1252 or utf-16."),
        _option("skip_bad", False, None, "Report each bad record and go on, instead of stopping."),
    ]


def reads(*kinds: str) -> Callable[[Command], Command]:
    """Gives a command the input options for "training", "unlabeled" or "documents".

    The command's `reading` parameter receives them, as keyword arguments for `spanwatch.formats.read_*`.
    """

    def decorate(command: Command) -> Command:
        options = _options(kinds)

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            chosen = {option.name: arguments.pop(option.name) for option in options}
            command(**arguments, reading=_reading(**chosen))

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
        run.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in [*own, *options]}
        return run

    return decorate


def _reading(
    format: str | None, encoding: str | None, skip_bad: bool, pattern: str | None = None, **fields: Any
) -> "ReadOptions":
    from spanwatch.parsing import Fields

    return {
        "format": format,
        "fields": Fields(**{name.removesuffix("_field"): value for name, value in fields.items()}),
        "pattern": pattern,
        "encoding": encoding,
        "on_bad": _report if skip_bad else None,
    }


def _report(error: "BadLine") -> None:
    print(f"spanwatch: skipped {error}", file=sys.stderr)
