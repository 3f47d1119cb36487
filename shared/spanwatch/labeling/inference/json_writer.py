"""Labeled records as JSON Lines, straight from arrays.

Making a Python object for each span and encoding it would cost more than finding it, and would hold the GIL.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from spanwatch.labeling.decoding.backtrace import END, LABEL, START
from spanwatch.labeling.inference.label_batch import PredictedSpans
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel
from spanwatch.native.simd import no_unrolling
from spanwatch.text.json_writing import Pieces, pieces_of, put_byte, put_number, put_piece, put_text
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
_RECORD_SYNTAX_BYTES = 4
_SPAN_SYNTAX_BYTES = (
    96  # Keys and punctuation take 47, two offsets 14, a confidence 6, and a copy may overrun by 16.
)
_MAX_BYTES_PER_CODE = 6  # As in \u001f.
_ONE = np.uint64(1)
_COMMA, _BRACE, _POINT = b",}."


def syntax_of(snapshot: str, labels: Sequence[str]) -> Pieces:
    """All that a snapshot's output is made of, besides numbers and the records' own text."""
    opening = b',"snapshot":"%b","spans":[' % snapshot.encode()
    return pieces_of([*_FIXED, opening, *(b',"label":' + msgspec.json.encode(label) for label in labels)])


def value_members(values: Sequence[str | None]) -> Pieces:
    """For each span, its `value` as a member of its object, or nothing."""
    members = {value: b',"value":' + msgspec.json.encode(value) if value else b"" for value in set(values)}
    return pieces_of(list(map(members.__getitem__, values)))


@kernel(allocates=True)
def write_lines(
    syntax: Pieces, bodies: Pieces, values: Pieces, tokens: Tokens, predicted: PredictedSpans, with_text: bool
) -> np.ndarray:
    """uint8[]: each body, which is a JSON object, with `snapshot` and `spans` added, on a line of its own.

    `values` has a piece for each span, or none at all.
    Costs O(output). The buffer is sized for the worst case, and only the pages that are written take memory.
    """
    longest_piece = np.int64(0)  # Bounds a record's opening, and a span's label.
    for piece in range(len(syntax.first) - 1):
        longest_piece = max(longest_piece, np.int64(syntax.first[piece + 1] - syntax.first[piece]))
    room = np.int64(len(bodies.data) + len(values.data))
    room += len(predicted.first) * (longest_piece + _RECORD_SYNTAX_BYTES)
    room += len(predicted.spans) * (longest_piece + _SPAN_SYNTAX_BYTES)
    if with_text:
        room += len(tokens.codes) * predicted.max_depth * _MAX_BYTES_PER_CODE
    out = empty(room, np.uint8)
    return out[: _write_records(out, syntax, bodies, values, tokens, predicted, with_text)]


@kernel()
def _write_records(
    out: np.ndarray,
    syntax: Pieces,
    bodies: Pieces,
    values: Pieces,
    tokens: Tokens,
    predicted: PredictedSpans,
    with_text: bool,
) -> np.uint64:
    """Fill `out`, which `write_lines` has sized, and return how many bytes were written."""
    no_unrolling()
    n = np.uint64(0)
    for r in range(len(predicted.first) - 1):
        n = put_piece(out, n, bodies, r) - _ONE  # Less its closing brace.
        n = put_piece(out, n, syntax, _OPEN)
        for span in range(predicted.first[r], predicted.first[r + 1]):
            start, end = predicted.spans[span, START], predicted.spans[span, END]
            if span > predicted.first[r]:
                n = put_byte(out, n, _COMMA)
            n = put_piece(out, n, syntax, _START)
            n = put_number(out, n, start, 1)
            n = put_piece(out, n, syntax, _END)
            n = put_number(out, n, end, 1)
            n = put_piece(out, n, syntax, _LABELS + predicted.spans[span, LABEL])
            if with_text and tokens.symbolic[r]:
                after = tokens.first[r] + end
                stop = tokens.at[after] if after < tokens.first[r + 1] else tokens.base[r + 1]
                n = put_piece(out, n, syntax, _SYMBOLS)
                n = put_text(out, n, tokens.codes[tokens.at[tokens.first[r] + start] : stop - 1])
                n = put_piece(out, n, syntax, _SYMBOLS_END)
            elif with_text:
                n = put_piece(out, n, syntax, _TEXT)
                n = put_text(out, n, tokens.codes[tokens.base[r] + start : tokens.base[r] + end])
                n = put_piece(out, n, syntax, _TEXT_END)
            if len(values.first) > 1:
                n = put_piece(out, n, values, span)
            if len(predicted.confidence):
                parts = round(np.float64(predicted.confidence[span]) * 10_000)
                n = put_piece(out, n, syntax, _CONFIDENCE)
                n = put_number(out, n, parts // 10_000, 1)
                n = put_byte(out, n, _POINT)
                n = put_number(out, n, parts % 10_000, 4)
            n = put_byte(out, n, _BRACE)
        n = put_piece(out, n, syntax, _CLOSE)
    return n
