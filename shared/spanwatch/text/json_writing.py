"""The parts that kernels write JSON with.

Each `put_` kernel writes at `out[n]` (uint8) and returns the new `n`. The caller makes sure of the room, with
16 bytes to spare.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.native.jit import kernel
from spanwatch.native.simd import load16, store16
from spanwatch.text.packed_symbols import SYMBOL_END

_STRIDE = 16  # Bytes copied at once. What is copied past the end of a piece is written over.
_QUOTE, _BACKSLASH, _ZERO, _LETTER_A = b'"\\0a'
_CONTROL, _NEXT_SYMBOL = tuple(b"\\u00"), tuple(b'","')


class Pieces(NamedTuple):
    """Piece i is `data[first[i]:first[i + 1]]`."""

    data: np.ndarray  # uint8
    first: np.ndarray  # uint64


def pieces_of(parts: Sequence[bytes]) -> Pieces:
    first = np.zeros(len(parts) + 1, np.uint64)
    np.cumsum(np.fromiter(map(len, parts), np.uint64, len(parts)), out=first[1:])
    return Pieces(np.frombuffer(b"".join([*parts, bytes(_STRIDE)]), np.uint8), first)


@kernel(inline=True)
def put_byte(out: np.ndarray, n: np.uint64, byte: int) -> np.uint64:
    """One ASCII character."""
    out[n] = byte
    return n + np.uint64(1)


@kernel(inline=True)
def put_piece(out: np.ndarray, n: np.uint64, pieces: Pieces, piece: int) -> np.uint64:
    """Copy a piece to `out[n:]`, and return where it ends. `out` needs _STRIDE spare bytes after that."""
    start = pieces.first[piece]
    size = pieces.first[piece + 1] - start
    for i in range(0, np.int64(size), _STRIDE):
        store16(out[n + np.uint64(i) :], 0, load16(pieces.data[start + np.uint64(i) :], 0))
    return n + size


@kernel(inline=True)
def put_number(out: np.ndarray, n: np.uint64, value: int, digits: int) -> np.uint64:
    """A number that is not negative, with at least so many digits."""
    rest, ten, limit = np.uint32(value), np.uint32(10), 10 if digits == 1 else 10**digits
    while value >= limit:
        digits, limit = digits + 1, limit * 10
    for i in range(digits - 1, -1, -1):
        out[n + np.uint64(i)], rest = _ZERO + rest % ten, np.uint32(rest // ten)
    return n + np.uint64(digits)


@kernel(inline=True)
def put_text(out: np.ndarray, n: np.uint64, codes: np.ndarray) -> np.uint64:
    """Code points as the inside of a JSON string, in UTF-8. Each takes up to six bytes."""
    one = np.uint64(1)
    for code in codes:
        if code == _QUOTE or code == _BACKSLASH:  # noqa: SIM109 (in a kernel, `in` is a loop)
            out[n], n = _BACKSLASH, n + one
        if 0x20 <= code < 0x80:
            out[n], n = code, n + one
        elif code < 0x20:
            for byte in _CONTROL:
                out[n], n = byte, n + one
            low = code & 15
            out[n], out[n + one] = _ZERO + (code >> 4), _ZERO + low if low < 10 else _LETTER_A + low - 10
            n += np.uint64(2)
        elif code == SYMBOL_END:
            for byte in _NEXT_SYMBOL:
                out[n], n = byte, n + one
        else:
            more = 1 if code < 0x800 else 2 if code < 0x10000 else 3
            out[n], n = (0xFF80 >> more) & 0xFF | code >> 6 * more, n + one
            for shift in range(6 * more - 6, -1, -6):
                out[n], n = 0x80 | code >> shift & 0x3F, n + one
    return n
