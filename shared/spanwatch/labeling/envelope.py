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

VERSION = 4  # What a format adds to the one before has a default, so that the earlier one still reads.
_FIRST_RELEASED_VERSION = 3
Content = Literal["model", "changes", "snapshot", "export"]
Stored = TypeVar("Stored")
_HEADER = struct.Struct("<9s8sH16s")
_MAGIC = b"spanwatch"


class Array(msgspec.Struct, array_like=True):
    """Little-endian numbers. Integers, of which none is below -1, take the narrowest type that holds them."""

    dtype: Literal["|i1", "<i2", "<i4", "<i8", "<u4", "<u8", "<f4", "<f8"]
    shape: tuple[int, ...]
    data: memoryview
    nonzero: bytes | None = None  # If set, a bit for each number, and `data` leaves out the zeros.

    @classmethod
    def of(cls, values: np.ndarray, sparse: bool = False) -> "Array":
        flat, nonzero = np.ascontiguousarray(values).reshape(-1), None
        if sparse:
            kept = flat != 0
            flat, nonzero = flat.compress(kept), np.packbits(kept).tobytes()
        if flat.dtype.kind == "i":
            flat = flat.astype(np.min_scalar_type(-1 - max(int(flat.max(initial=0)), 1)), copy=False)
        dtype: Any = flat.dtype.str
        return cls(dtype, values.shape, flat.view(np.uint8).data, nonzero)

    def read(self, dtype: type, *shape: int, low: float = -math.inf, high: float = math.inf) -> np.ndarray:
        """A fresh array, checked because kernels don't check. -1 in `shape` allows any size."""
        values = np.frombuffer(self.data, self.dtype)
        require(values.dtype.kind == np.dtype(dtype).kind and len(shape) == len(self.shape))
        require(all(size >= 0 and want in (-1, size) for want, size in zip(shape, self.shape, strict=True)))
        require(values.size == 0 or (low <= values.min() and values.max() <= high))
        if self.nonzero is None:
            return values.reshape(self.shape).astype(dtype)
        require(low <= 0 and math.prod(self.shape) <= 8 * len(self.nonzero))
        whole: np.ndarray = np.zeros(self.shape, dtype)
        is_stored = np.unpackbits(np.frombuffer(self.nonzero, np.uint8)).view(np.bool_)
        whole.reshape(-1)[is_stored.nonzero()] = values
        return whole

    def read_into(self, target: np.ndarray, low: float = -math.inf, high: float = math.inf) -> None:
        """`read`, with the type and shape of `target`."""
        target[:] = self.read(target.dtype.type, *target.shape, low=low, high=high)


def require(condition: object) -> None:
    if not condition:
        raise ValueError("its parts do not fit together")


def seal(content: Content, value: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(value)
    return _HEADER.pack(_MAGIC, content.encode(), VERSION, xxhash.xxh3_128_digest(body)) + body


def holds(content: Content, data: bytes) -> bool:
    return data.startswith(_MAGIC + content.encode())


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
    if version < _FIRST_RELEASED_VERSION:
        raise BadModel(f"the {content} has format {version}, which no release wrote; train it again")
    body = memoryview(data)[_HEADER.size :]
    if content == "model" and holds("export", data):
        raise BadModel("this is an exported snapshot, which can only label; give a whole model")
    if found.rstrip(b"\0") != content.encode():
        raise BadModel(f"this is spanwatch data, but not a {content}")
    if xxhash.xxh3_128_digest(body) != digest:
        raise BadModel(f"the {content} is damaged or cut short: its checksum does not match")
    try:
        value: Any = msgspec.msgpack.decode(body, type=kind)
        yield value
    except BadModel:
        raise
    except (msgspec.DecodeError, ValueError, LookupError, OverflowError, TypeError, AttributeError) as error:
        raise BadModel(f"the {content} is damaged: {error}") from None
