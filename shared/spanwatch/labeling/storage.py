"""The envelope of all that a model stores: what it is, a format version, a checksum, then MessagePack."""

import contextlib
import math
import struct
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
import xxhash

from spanwatch.errors import BadModel

VERSION = 1
Content = Literal["model", "changes", "snapshot"]
Stored = TypeVar("Stored")
_HEADER = struct.Struct("<9s8sH16s")
_MAGIC = b"spanwatch"


class Array(msgspec.Struct, array_like=True):
    """Little-endian numbers. Integers are stored in the narrowest type that holds them."""

    dtype: Literal["|i1", "<i2", "<i4", "<i8", "<u8", "<f4", "<f8"]
    shape: tuple[int, ...]
    data: memoryview

    @classmethod
    def of(cls, values: np.ndarray) -> "Array":
        if values.dtype.kind == "i":
            values = values.astype(np.min_scalar_type(-1 - max(int(values.max(initial=0)), 1)), copy=False)
        dtype: Any = values.dtype.str
        return cls(dtype, values.shape, np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)

    def read(self, dtype: type, *shape: int, low: float = -math.inf, high: float = math.inf) -> np.ndarray:
        """A fresh array, checked because kernels don't check. -1 in `shape` allows any size."""
        values = np.frombuffer(self.data, self.dtype).reshape(self.shape)
        require(values.dtype.kind == np.dtype(dtype).kind and len(shape) == values.ndim)
        require(all(want in (-1, size) for want, size in zip(shape, values.shape, strict=True)))
        require(values.size == 0 or (low <= values.min() and values.max() <= high))
        return values.astype(dtype)


def require(condition: object) -> None:
    if not condition:
        raise ValueError("its parts do not fit together")


def seal(content: Content, value: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(value)
    return _HEADER.pack(_MAGIC, content.encode(), VERSION, xxhash.xxh3_128_digest(body)) + body


def checksum(sealed: bytes) -> str:
    return _HEADER.unpack_from(sealed)[-1].hex()


@contextlib.contextmanager
def unsealed(content: Content, data: bytes, kind: type[Stored]) -> Iterator[Stored]:
    """The stored value. A check that fails while the caller reads it is reported as damage too."""
    if len(data) < _HEADER.size or data[: len(_MAGIC)] != _MAGIC:
        raise BadModel(f"this is not a spanwatch {content}")
    _, found, version, digest = _HEADER.unpack_from(data)
    if version > VERSION:
        raise BadModel(
            f"the {content} has format {version}, and this release reads up to {VERSION}; upgrade spanwatch"
        )
    body = memoryview(data)[_HEADER.size :]
    if found.rstrip(b"\0") != content.encode():
        raise BadModel(f"this is spanwatch data, but not a {content}")
    if version < 1 or xxhash.xxh3_128_digest(body) != digest:
        raise BadModel(f"the {content} is damaged or cut short: its checksum does not match")
    try:
        value: Any = msgspec.msgpack.decode(body, type=kind)
        yield value
    except (msgspec.DecodeError, ValueError, LookupError, OverflowError) as error:
        raise BadModel(f"the {content} is damaged: {error}") from None
