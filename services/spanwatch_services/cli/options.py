"""Gives commands their flags, which are generated from the settings so that the two can't drift apart."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, Setting
from spanwatch_services.settings.groups.connection import ConnectionSettings
from spanwatch_services.settings.groups.topics import TOPIC_ROLES
from spanwatch_services.settings.loader import build, load
from spanwatch_services.settings.settings import KEYS, Settings

Command = Callable[..., None]
Shown = type[Group] | str  # A group of settings, or the key of one.
TopicArgument = Annotated[
    str, typer.Argument(metavar="TOPIC", help=f"A topic's name, or its role: {', '.join(TOPIC_ROLES)}.")
]

_METAVARS = {int: "N", float: "NUMBER", Path: "FILE"}
_CONFIG = typer.Option(
    "--config",
    metavar="FILE",
    envvar="SPANWATCH_CONFIG",
    help="TOML file of settings.",
    rich_help_panel=ConnectionSettings.title,
)


def with_flags(*shown: Shown) -> Callable[[Command], Command]:
    """For a command on files: its `settings` parameter gets `Settings` from these flags alone."""

    def decorate(command: Command) -> Command:
        def run(flags: dict[str, Any], **arguments: Any) -> None:
            command(settings=build(Settings, flags), **arguments)

        return add_flags(command, run, "settings", _settings_of(shown))

    return decorate


def with_settings(*shown: Shown) -> Callable[[Command], Command]:
    """For a command on servers: as `with_flags`, plus the connection's flags, variables and a TOML file."""

    def decorate(command: Command) -> Command:
        def run(flags: dict[str, Any], config: Path | None, **arguments: Any) -> None:
            from spanwatch_services import logs

            settings = load(flags, config)
            logs.configure(settings)
            try:
                command(settings=settings, **arguments)
            except SpanwatchError as error:
                raise SpanwatchError(settings.conceal(str(error))) from None

        config = _parameter("config", Annotated[Path | None, _CONFIG])
        return add_flags(command, run, "settings", _settings_of([ConnectionSettings, *shown]), config)

    return decorate


def add_flags(
    command: Command, run: Command, supplied: str, settings: list[Setting], *extra: inspect.Parameter
) -> Command:
    """`command` as typer should see it: with a flag for each setting, in place of the parameter `supplied`.

    Calling it calls `run` with the flags that were given, by key, and then the other arguments.
    """

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = {}
        for setting in settings:
            if (value := arguments.pop(setting.attribute)) is not None:
                flags[setting.key] = _pairs(setting, value) if get_origin(setting.kind) is dict else value
        run(flags, **arguments)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != supplied]
    parameters = [*own, *extra, *(_parameter(setting.attribute, _flag(setting)) for setting in settings)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _settings_of(shown: Iterable[Shown]) -> list[Setting]:
    chosen: dict[str, Setting] = {}
    for each in shown:
        settings = [KEYS[each]] if isinstance(each, str) else each.declared()
        chosen |= {setting.key: setting for setting in settings}
    return list(chosen.values())


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag(setting: Setting) -> Any:
    """An optional flag that takes any text: the loader checks it, as it does a variable's."""
    name = setting.key.replace("_", "-")
    names, help = [f"--{name}"], setting.description
    taken: Any = str | None
    metavar = setting.metavar or _METAVARS.get(setting.kind, "TEXT")
    if setting.kind is bool:
        names, taken = [f"--{name}/--no-{name}"], bool | None
    elif get_origin(setting.kind) in (list, dict):
        help, taken = f"{help} Repeatable.", list[str] | None
    if get_origin(setting.kind) is Literal:
        metavar = "|".join(get_args(setting.kind))
    if setting.key == "librdkafka":
        names.append("-X")
    option = typer.Option(
        *names,
        metavar=None if setting.kind is bool else metavar,
        help=help,
        show_default=False if setting.kind is bool or setting.default in (None, {}) else str(setting.default),
        rich_help_panel=setting.title,
    )
    return Annotated[taken, option]


def _pairs(setting: Setting, assignments: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SpanwatchError(f"setting {setting.key}: give KEY=VALUE")
        if pairs.setdefault(key, value) != value:
            raise SpanwatchError(f"setting {setting.key}: {key} is given two values; keep one")
    return pairs
