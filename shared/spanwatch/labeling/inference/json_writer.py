"""Labeled records as JSON Lines, straight from arrays.

Making a Python object for each span and encoding it would cost more than finding it, and would hold the GIL.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from spanwatch.labeling.inference.label_batch import Found
from spanwatch.native.jit import kernel
from spanwatch.native.simd import short_loops
from spanwatch.text.json_writing import Pieces, pieces_of, put_number, put_piece, put_text
from spanwatch.text.tokens import Tokens

_FIXED = (
    b'{"start":',
    b',"end":',
    b',"text":"',
    b'"',
    b',"symbols":["',
    b'"]',
    b',"confidence":',
    b"]}\n",
)
(
    _START,
    _END,
    _TEXT,
    _TEXT_END,
    _SYMBOLS,
    _SYMBOLS_END,
    _CONFIDENCE,
    _CLOSE,
    _OPEN,
    _LABELS,
) = range(10)
_COMMA, _BRACE, _POINT = b",}."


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
        n = put_piece(out, put_piece(out, n, bodies, r) - one, syntax, _OPEN)
        for span in range(found.first[r], found.first[r + 1]):
            start, end = found.spans[span, 0], found.spans[span, 1]
            if span > found.first[r]:
                out[n], n = _COMMA, n + one
            n = put_number(out, put_piece(out, n, syntax, _START), start, 1)
            n = put_number(out, put_piece(out, n, syntax, _END), end, 1)
            n = put_piece(out, n, syntax, _LABELS + found.spans[span, 2])
            if text and tokens.symbolic[r]:
                after = tokens.first[r] + end
                stop = tokens.at[after] if after < tokens.first[r + 1] else tokens.base[r + 1]
                codes = tokens.codes[tokens.at[tokens.first[r] + start] : stop - 1]
                n = put_piece(
                    out, put_text(out, put_piece(out, n, syntax, _SYMBOLS), codes), syntax, _SYMBOLS_END
                )
            elif text:
                codes = tokens.codes[tokens.base[r] + start : tokens.base[r] + end]
                n = put_piece(out, put_text(out, put_piece(out, n, syntax, _TEXT), codes), syntax, _TEXT_END)
            if len(found.confidence):
                parts = round(np.float64(found.confidence[span]) * 10_000)
                n = put_number(out, put_piece(out, n, syntax, _CONFIDENCE), parts // 10_000, 1)
                out[n] = _POINT
                n = put_number(out, n + one, parts % 10_000, 4)
            out[n], n = _BRACE, n + one
        n = put_piece(out, n, syntax, _CLOSE)
    return n
