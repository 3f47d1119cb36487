"""How a setting is declared: as a field of a group, with all that flags, checks and the manual need."""

import inspect
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Any, ClassVar, NamedTuple, Union, get_args, get_origin


class Setting(NamedTuple):
    """A declared setting."""

    attribute: str
    kind: Any  # Its type, without `| None`.
    default: Any
    title: str  # Of its group.
    description: str
    metavar: str | None
    example: Any
    records: tuple[str, ...]
    constraints: dict[str, Any]

    @property
    def key(self) -> str:
        """The name that users write. It differs from the attribute if that is a Python keyword."""
        return self.attribute.rstrip("_")


def setting(
    default: Any,
    description: str,
    *,
    metavar: str | None = None,
    example: Any = None,
    records: tuple[str, ...] = (),
    **constraints: Any,
) -> Any:
    """Declare a field of a group. A `list[str]` gets a flag that can be repeated.

    `metavar` names the value in --help, and `example` is what the sample file shows if there is no default.
    `records` limits an input setting to some of "training", "unlabeled" and "documents".
    `constraints` are those of `msgspec.Meta`.
    """
    metadata = {
        "description": description,
        "metavar": metavar,
        "example": example,
        "records": records,
        "constraints": constraints,
    }
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, repr=False)  # A repr would show passwords.
class Group:
    """Settings with one concern. A group that checks its values calls `super().__post_init__()` first."""

    title: ClassVar[str]

    def __post_init__(self) -> None:
        pass

    @classmethod
    def declared(cls) -> list[Setting]:
        """The settings that this class declares itself."""
        own = inspect.get_annotations(cls)
        return [
            Setting(
                attribute=each.name,
                kind=_without_none(each.type),
                default={} if each.default_factory is dict else each.default,
                title=cls.title,
                **each.metadata,
            )
            for each in fields(cls)
            if each.name in own
        ]

    @classmethod
    def by_key(cls) -> dict[str, Setting]:
        """All its settings, inherited ones too."""
        groups = [base for base in cls.__mro__ if issubclass(base, Group)]
        return {each.key: each for group in groups for each in group.declared()}

    def values_of(self, group: "type[Group]") -> dict[str, Any]:
        """The values of the settings that `group` declares, leaving out those that are unset."""
        values = {each.attribute: getattr(self, each.attribute) for each in group.declared()}
        return {attribute: value for attribute, value in values.items() if value is not None}


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {type(None)}
    return kind
