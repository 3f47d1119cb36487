"""Gives a command one flag for each setting, so that the flags can't drift from `Settings`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.settings import CONNECTION, KEYS, load

Command = Callable[..., None]

_CONFIG = typer.Option(
    "--config", envvar="SPANWATCH_CONFIG", help="TOML file of settings.", rich_help_panel=CONNECTION
)
_PROPERTY = typer.Option(
    "--librdkafka",
    "-X",
    metavar="KEY=VALUE",
    help="A librdkafka property, such as security.protocol=SSL. Repeatable.",
    rich_help_panel=CONNECTION,
)


def with_settings(*shown: str) -> Callable[[Command], Command]:
    """Pass a command its `Settings`, as its first parameter, `settings`.

    `shown` names groups of settings, or single ones, that get a flag besides those of the connection.
    """
    chosen = {
        key: declared
        for key, declared in KEYS.items()
        if {key, declared.metadata["title"]} & {CONNECTION, *shown} and key != "librdkafka"
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, librdkafka: list[str] | None, **arguments: Any) -> None:
            from spanwatch_services import logs

            given = {key: arguments.pop(declared.name) for key, declared in chosen.items()}
            flags = {key: value for key, value in given.items() if value is not None}
            settings = load(flags | {"librdkafka": _properties(librdkafka or [])}, config)
            logs.configure(settings)
            try:
                command(settings=settings, **arguments)
            except SpanwatchError as error:
                raise SpanwatchError(settings.conceal(str(error))) from None

        parameters = [
            *list(inspect.signature(command).parameters.values())[1:],
            _parameter("config", Annotated[Path | None, _CONFIG]),
            _parameter("librdkafka", Annotated[list[str] | None, _PROPERTY]),
            *(_parameter(declared.name, _flag(key, declared)) for key, declared in chosen.items()),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag(key: str, declared: Field[Any]) -> Any:
    """An optional flag that takes any text: pydantic validates it, as it does a variable's."""
    flag = key.replace("_", "-")
    kind: Any = declared.type
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if kind is bool:
        names, metavar = f"--{flag}/--no-{flag}", None
    elif get_origin(kind) is Literal:
        names, metavar = f"--{flag}", "|".join(get_args(kind))
    else:
        names, metavar = f"--{flag}", {int: "N", float: "NUMBER", Path: "FILE"}.get(kind, "TEXT")
    option = typer.Option(
        names,
        metavar=metavar,
        help=declared.metadata["description"],
        show_default=False if kind is bool or declared.default is None else str(declared.default),
        rich_help_panel=declared.metadata["title"],
    )
    return Annotated[bool | None if kind is bool else str | None, option]


def _properties(assignments: list[str]) -> dict[str, str]:
    if not all("=" in assignment for assignment in assignments):
        raise SpanwatchError("-X takes KEY=VALUE")
    return dict(assignment.split("=", 1) for assignment in assignments)
