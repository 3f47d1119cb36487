"""JSON documents that outlive a release, and so begin with the number of their format."""

from typing import TypeVar

import msgspec

from spanwatch.errors import BadModel

T = TypeVar("T")


class Damaged(BadModel):
    """Stored state is missing in part, or is not what was written."""


class _Versioned(msgspec.Struct):
    format: int


def decode(document: bytes, kind: type[T], newest_format: int, name: str) -> T:
    """The format is read first, since a later release may have changed every other field."""
    try:
        if (found := msgspec.json.decode(document, type=_Versioned).format) > newest_format:
            raise BadModel(f"{name} has format {found}, newer than {newest_format}; upgrade spanwatch")
        return msgspec.json.decode(document, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"{name} is damaged: {error}") from None
