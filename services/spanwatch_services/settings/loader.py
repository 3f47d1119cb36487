"""Gives settings their values, from flags, variables and a TOML file."""

import difflib
import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, Setting
from spanwatch_services.settings.settings import KEYS, Settings

AnyGroup = TypeVar("AnyGroup", bound=Group)

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_UNDECODED = re.compile("[\udc80-\udcff]")  # Python's stand-ins for bad bytes in arguments and variables.
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number"}
_TABLES = [key for key, setting in KEYS.items() if get_origin(setting.kind) is dict]  # Of properties.


def load(flags: Mapping[str, Any], config: Path | None, environ: Mapping[str, str] = os.environ) -> Settings:
    """Merge the sources. A flag beats a variable, which beats the file; properties merge one by one."""
    sources = [_read_file(config) if config else {}, _read_environment(environ), flags]
    values = {key: value for source in sources for key, value in source.items()}
    for table in _TABLES:
        values[table] = {k: v for source in sources for k, v in source.get(table, {}).items()}
    return build(Settings, values)


def build(group: type[AnyGroup], values: Mapping[str, Any]) -> AnyGroup:
    """A group with these values, which are checked. Any of them may be given as text."""
    declared = group.by_key()
    return group(**{declared[key].attribute: _checked(declared[key], value) for key, value in values.items()})


def _checked(setting: Setting, value: Any) -> Any:
    """No message here shows the value: it may be a secret."""
    import msgspec

    texts = value if isinstance(value, list) else [value]
    if setting.kind not in (Path, list[Path]) and any(
        isinstance(text, str) and _UNDECODED.search(text) for text in texts
    ):
        raise SpanwatchError(f"setting {setting.key}: the value is not UTF-8")
    if isinstance(value, str):
        try:
            value = _from_text(setting.kind, value)
        except (KeyError, ValueError):
            raise SpanwatchError(f"setting {setting.key}: give {_EXPECTED[setting.kind]}") from None
    if get_origin(setting.kind) is Literal and value not in get_args(setting.kind):
        raise SpanwatchError(f"setting {setting.key}: give {' or '.join(map(repr, get_args(setting.kind)))}")
    kind: Any = Annotated[setting.kind, msgspec.Meta(**setting.constraints)]
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=lambda cls, text: cls(text))
    except msgspec.ValidationError as error:
        raise SpanwatchError(f"setting {setting.key}: {error}") from None


def _from_text(kind: Any, text: str) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind in (int, float):
        return kind(text)
    if get_origin(kind) is list:
        return [line for line in text.splitlines() if line.strip()]
    return text


def _read_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {
        key: value for key in KEYS if (value := environ.get(f"SPANWATCH_{key.upper()}"))
    }
    if values.get("port", "").startswith("tcp://"):  # Kubernetes sets this for a Service named spanwatch.
        del values["port"]
    for table in _TABLES:
        prefix = f"SPANWATCH_{table.upper()}_"
        values[table] = {
            variable.removeprefix(prefix).lower().replace("_", "."): value
            for variable, value in environ.items()
            if variable.startswith(prefix)
        }
    return values


def _read_file(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SpanwatchError(f"can't read the settings in {path}: {error}") from None
    for key in values.keys() - KEYS.keys():
        hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key.lower(), KEYS, 1))
        raise SpanwatchError(f"{path}: there is no setting {key!r}{hint}")
    for table in _TABLES:
        if not isinstance(properties := values.get(table, {}), dict):
            raise SpanwatchError(f"{path}: {table} must be a table, under [{table}]")
        values[table] = _flatten(properties)
    if isinstance(values.get("from"), datetime):
        values["from"] = values["from"].isoformat()
    return values


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `sasl.username` as nested tables; a client wants the dotted name."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
