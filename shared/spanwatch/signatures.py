"""Makes `help()` list the options that a function passes on, so that each is declared once."""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, is_typeddict

Function = TypeVar("Function", bound=Callable[..., Any])
Options = ParamSpec("Options")
Result = TypeVar("Result")


def lists_options(*sources: Any) -> Callable[[Function], Function]:
    """Shows, in place of `**options`, the optional parameters of callables or a TypedDict's keys."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
        added = [each for source in sources for each in optional_parameters(source) if each.name not in own]
        function.__signature__ = signature.replace(parameters=[*own.values(), *added])  # type: ignore[attr-defined]
        return function

    return decorate


def takes_options(
    source: Callable[Options, Any],
) -> Callable[[Callable[..., Result]], Callable[Concatenate[Any, Options], Result]]:
    """The same for a function that passes on all but its first argument, and for type checkers too."""
    return cast(Any, lists_options(source))


def optional_parameters(source: Any) -> list[inspect.Parameter]:
    keyword = inspect.Parameter.KEYWORD_ONLY
    if is_typeddict(source):
        keys = source.__annotations__.items()
        return [inspect.Parameter(name, keyword, default=..., annotation=kind) for name, kind in keys]
    parameters = inspect.signature(source).parameters.values()
    return [each.replace(kind=keyword) for each in parameters if each.default is not each.empty]
