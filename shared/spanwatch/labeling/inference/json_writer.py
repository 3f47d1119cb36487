"""Labeled records as JSON Lines, straight from arrays.

Making a Python object for each span and encoding it would cost more than finding it, and would hold the GIL.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.inference.label_batch import Found
from spanwatch.native.jit import kernel
from spanwatch.native.simd import load16, short_loops, store16
from spanwatch.text.packed_symbols import SYMBOL_END
from spanwatch.text.tokens import Tokens

_FIXED = (
    b'{"start":',
    b',"end":',
    b',"text":"',
    b'"',
    b',"symbols":["',
    b'","',
    b'"]',
    b',"confidence":',
    b"]}\n",
    b"\\u00",
)
(
    _START,
    _END,
    _TEXT,
    _TEXT_END,
    _SYMBOLS,
    _NEXT_SYMBOL,
    _SYMBOLS_END,
    _CONFIDENCE,
    _CLOSE,
    _CONTROL,
    _OPEN,
    _LABELS,
) = range(12)
_STRIDE = 16  # Bytes copied at once. What is copied past the end of a piece is written over.
_QUOTE, _BACKSLASH, _COMMA, _BRACE, _POINT, _ZERO, _LETTER_A = b'"\\,}.0a'


class Pieces(NamedTuple):
    """Piece i is `data[first[i]:first[i + 1]]`."""

    data: np.ndarray  # uint8
    first: np.ndarray  # uint64


def pieces_of(parts: Sequence[bytes]) -> Pieces:
    first = np.zeros(len(parts) + 1, np.uint64)
    np.cumsum(np.fromiter(map(len, parts), np.uint64, len(parts)), out=first[1:])
    return Pieces(np.frombuffer(b"".join([*parts, bytes(_STRIDE)]), np.uint8), first)


def syntax_of(snapshot: str, labels: Sequence[str]) -> Pieces:
    """All that a snapshot's output is made of, besides numbers and the records' own text."""
    opening = b',"snapshot":"%b","spans":[' % snapshot.encode()
    return pieces_of([*_FIXED, opening, *(b',"label":' + msgspec.json.encode(label) for label in labels)])


@kernel(allocates=True)
def write_lines(syntax: Pieces, bodies: Pieces, tokens: Tokens, found: Found, text: bool) -> np.ndarray:
    """Each body, which is a JSON object, with `snapshot` and `spans` added, on a line of its own."""
    longest = np.int64(0)
    for piece in range(len(syntax.first) - 1):
        longest = max(longest, np.int64(syntax.first[piece + 1] - syntax.first[piece]))
    quoted = len(tokens.codes) * found.depth if text else 0  # Each takes up to six bytes.
    out = np.empty(
        len(bodies.data) + len(found.first) * (longest + 4) + len(found.spans) * (longest + 96) + 6 * quoted,
        np.uint8,
    )
    return out[: _write_records(out, syntax, bodies, tokens, found, text)]


@kernel()
def _write_records(
    out: np.ndarray, syntax: Pieces, bodies: Pieces, tokens: Tokens, found: Found, text: bool
) -> np.uint64:
    short_loops()
    n, one = np.uint64(0), np.uint64(1)
    for r in range(len(found.first) - 1):
        n = _put(out, _put(out, n, bodies, r) - one, syntax, _OPEN)
        for span in range(found.first[r], found.first[r + 1]):
            start, end = found.spans[span, 0], found.spans[span, 1]
            if span > found.first[r]:
                out[n], n = _COMMA, n + one
            n = _put_number(out, _put(out, n, syntax, _START), start, 1)
            n = _put_number(out, _put(out, n, syntax, _END), end, 1)
            n = _put(out, n, syntax, _LABELS + found.spans[span, 2])
            if text and tokens.symbolic[r]:
                after = tokens.first[r] + end
                stop = tokens.at[after] if after < tokens.first[r + 1] else tokens.base[r + 1]
                codes = tokens.codes[tokens.at[tokens.first[r] + start] : stop - 1]
                n = _put(
                    out, _put_text(out, _put(out, n, syntax, _SYMBOLS), codes, syntax), syntax, _SYMBOLS_END
                )
            elif text:
                codes = tokens.codes[tokens.base[r] + start : tokens.base[r] + end]
                n = _put(out, _put_text(out, _put(out, n, syntax, _TEXT), codes, syntax), syntax, _TEXT_END)
            if len(found.confidence):
                parts = round(np.float64(found.confidence[span]) * 10_000)
                n = _put_number(out, _put(out, n, syntax, _CONFIDENCE), parts // 10_000, 1)
                out[n] = _POINT
                n = _put_number(out, n + one, parts % 10_000, 4)
            out[n], n = _BRACE, n + one
        n = _put(out, n, syntax, _CLOSE)
    return n


@kernel(inline=True)
def _put(out: np.ndarray, n: np.uint64, pieces: Pieces, piece: int) -> np.uint64:
    start = pieces.first[piece]
    size = pieces.first[piece + 1] - start
    for i in range(0, np.int64(size), _STRIDE):
        store16(out[n + np.uint64(i) :], 0, load16(pieces.data[start + np.uint64(i) :], 0))
    return n + size


@kernel(inline=True)
def _put_number(out: np.ndarray, n: np.uint64, value: int, digits: int) -> np.uint64:
    """A number that is not negative, with at least so many digits."""
    rest, ten, limit = np.uint32(value), np.uint32(10), 10 if digits == 1 else 10**digits
    while value >= limit:
        digits, limit = digits + 1, limit * 10
    for i in range(digits - 1, -1, -1):
        out[n + np.uint64(i)], rest = _ZERO + rest % ten, np.uint32(rest // ten)
    return n + np.uint64(digits)


@kernel(inline=True)
def _put_text(out: np.ndarray, n: np.uint64, codes: np.ndarray, syntax: Pieces) -> np.uint64:
    """Code points as the inside of a JSON string, in UTF-8."""
    one = np.uint64(1)
    for code in codes:
        if code == _QUOTE or code == _BACKSLASH:  # noqa: SIM109 (in a kernel, `in` is a loop)
            out[n], n = _BACKSLASH, n + one
        if 0x20 <= code < 0x80:
            out[n], n = code, n + one
        elif code < 0x20:
            n = _put(out, n, syntax, _CONTROL)
            low = code & 15
            out[n], out[n + one] = _ZERO + (code >> 4), _ZERO + low if low < 10 else _LETTER_A + low - 10
            n += np.uint64(2)
        elif code == SYMBOL_END:
            n = _put(out, n, syntax, _NEXT_SYMBOL)
        else:
            more = 1 if code < 0x800 else 2 if code < 0x10000 else 3
            out[n], n = (0xFF80 >> more) & 0xFF | code >> 6 * more, n + one
            for shift in range(6 * more - 6, -1, -6):
                out[n], n = 0x80 | code >> shift & 0x3F, n + one
    return n
