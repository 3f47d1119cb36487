"""Log records as JSON Lines, straight from arrays. Python objects for the spans would cost ten times more."""

from typing import NamedTuple

import numpy as np

from spanwatch.log_templates.lines.shape_kernel import Lines
from spanwatch.native.jit import kernel
from spanwatch.text.json_writing import Pieces, pieces_of, put_byte, put_number, put_piece, put_text

NO_NUMBER, NUMBER, DURATION, SIZE = range(4)
TIME_ROW, STREAM_ROW, FIRST_SPAN_ROW = range(3)
HEAD_PIECE, TAIL_PIECE = range(2)

_SYNTAX = pieces_of(
    [b'"time":"', b'Z",', b'"stream":"', b'",', b'","spans":[', b'{"start":', b',"end":', b',"value":']
)
_TIME, _TIME_END, _STREAM, _STREAM_END, _SPANS, _START, _END, _VALUE = range(8)
_OPEN, _CLOSE, _QUOTE, _COMMA, _POINT, _MINUS, _PLUS, _COLON, _ZERO, _NINE, _SPACE, _T = b'{}",.-+:09 T'
_D, _E, _G, _H, _I, _K, _M, _N, _P, _S, _LOWER_T, _W = b"deghikmnpstw"
_LOWER_CASE_BIT = 32
_MAX_DIGITS = 18  # A longer number is an id, and no 64-bit integer holds it.


class Plans(NamedTuple):
    """Plan p has the rows, and the pieces, from `first_row[p]` to `first_row[p + 1]`."""

    of_line: np.ndarray  # int64[lines]
    first_row: np.ndarray  # int64[plans + 1]
    rows: np.ndarray  # int32[rows, 3]; start and end in the shape, and what number it is: time, stream, spans
    pieces: Pieces  # What comes before the text, what ends the record, and each span's label


class Times(NamedTuple):
    """In UTC."""

    dates: np.ndarray  # int64[lines]; as the number YYYYMMDD, or 0 for a line with no time
    microseconds: np.ndarray  # int64[lines]; since midnight


def write_records(lines: Lines, plans: Plans, times: Times) -> memoryview:
    plan_bytes = np.diff(plans.pieces.first[plans.first_row]).astype(np.int64) + 96 * np.diff(plans.first_row)
    # A character is written at most three times: in the text, the stream and a span.
    out = np.empty(3 * 6 * len(lines.codes) + int(plan_bytes[plans.of_line].sum()), np.uint8)
    return out[: _write(out, _SYNTAX, lines, plans, times)].data


@kernel()
def _write(out: np.ndarray, syntax: Pieces, lines: Lines, plans: Plans, times: Times) -> np.uint64:
    """Returns how many bytes of `out` were written. Linear in those."""
    n = np.uint64(0)
    for line in range(len(plans.of_line)):
        text = lines.codes[lines.first_code[line] : lines.first_code[line + 1] - 1]
        origins = lines.origins[lines.first_origin[line] :]
        first, last = plans.first_row[plans.of_line[line]], plans.first_row[plans.of_line[line] + 1]
        n = put_byte(out, n, _OPEN)
        if times.dates[line]:
            n = _put_time(out, put_piece(out, n, syntax, _TIME), times.dates[line], times.microseconds[line])
            n = put_piece(out, n, syntax, _TIME_END)
        start, end = origins[plans.rows[first + STREAM_ROW, 0]], origins[plans.rows[first + STREAM_ROW, 1]]
        if start < end:
            n = put_text(out, put_piece(out, n, syntax, _STREAM), text[start:end])
            n = put_piece(out, n, syntax, _STREAM_END)
        n = put_text(out, put_piece(out, n, plans.pieces, first + HEAD_PIECE), text)
        n = put_piece(out, n, syntax, _SPANS)

        for row in range(first + FIRST_SPAN_ROW, last):
            start, end, number = origins[plans.rows[row, 0]], origins[plans.rows[row, 1]], plans.rows[row, 2]
            if row > first + FIRST_SPAN_ROW:
                n = put_byte(out, n, _COMMA)
            n = put_number(out, put_piece(out, n, syntax, _START), start, 1)
            n = put_number(out, put_piece(out, n, syntax, _END), end, 1)
            n = put_text(out, put_piece(out, n, plans.pieces, row), text[start:end])
            n = put_byte(out, n, _QUOTE)
            if number != NO_NUMBER:
                after_key = put_piece(out, n, syntax, _VALUE)
                if number == NUMBER:
                    after_value = _put_decimal(out, after_key, text[start:end])
                else:
                    after_value = _put_quantity(out, after_key, _quantity(text[start:end], number))
                if after_value > after_key:
                    n = after_value
            n = put_byte(out, n, _CLOSE)
        n = put_piece(out, n, plans.pieces, first + TAIL_PIECE)
    return n


@kernel(inline=True)
def _put_time(out: np.ndarray, n: np.uint64, date: int, microseconds: int) -> np.uint64:
    """ISO 8601 with no zone, in at most 26 bytes. `date` is YYYYMMDD; `microseconds` are of that day."""
    seconds, fraction = divmod(microseconds, 1_000_000)
    n = put_byte(out, put_number(out, n, date // 10_000, 4), _MINUS)
    n = put_byte(out, put_number(out, n, date // 100 % 100, 2), _MINUS)
    n = put_byte(out, put_number(out, n, date % 100, 2), _T)
    n = put_byte(out, put_number(out, n, seconds // 3600, 2), _COLON)
    n = put_byte(out, put_number(out, n, seconds // 60 % 60, 2), _COLON)
    n = put_number(out, n, seconds % 60, 2)
    return put_number(out, put_byte(out, n, _POINT), fraction, 6) if fraction else n


@kernel(inline=True)
def _put_decimal(out: np.ndarray, first: np.uint64, text: np.ndarray) -> np.uint64:
    """A number with its own digits, less the plus sign, commas and leading zeros that JSON forbids.

    Writes nothing for one that is too long or too large, or has digits of another script.
    """
    n, digits, exponent_at, is_whole = first, 0, len(text), True
    for at in range(len(text)):
        code = text[at]
        if code > 127:
            return first
        if code | _LOWER_CASE_BIT == _E:
            exponent_at = at
        is_whole = is_whole and code != _POINT and at < exponent_at
        is_digit = _ZERO <= code <= _NINE
        if is_digit and is_whole:
            if digits == 1 and out[n - np.uint64(1)] == _ZERO:
                n, digits = n - np.uint64(1), 0
            digits += 1
        if code != _COMMA and code != _PLUS:
            n = put_byte(out, n, code)
    has_large_exponent = len(text) - exponent_at > 3 and text[len(text) - 3] >= _ZERO
    return first if digits > _MAX_DIGITS or has_large_exponent or len(text) > 40 else n


@kernel(inline=True)
def _quantity(text: np.ndarray, number: int) -> float:
    """A duration such as 1h2.5s in milliseconds, or a size such as 6.0 KB in bytes. -1 if it is neither."""
    total, amount, scale = 0.0, 0.0, 0.0  # `scale` is the worth of the next decimal, or 0 before the point.
    at = 0
    while at < len(text):
        code = text[at]
        if _ZERO <= code <= _NINE:
            amount = amount + scale * (code - _ZERO) if scale else 10 * amount + (code - _ZERO)
            scale /= 10
        elif code == _POINT:
            scale = 0.1
        elif code != _COMMA and code != _SPACE:
            unit_start = at
            while at + 1 < len(text) and text[at + 1] > _NINE:
                at += 1
            unit = text[unit_start : at + 1]
            worth = _milliseconds(unit) if number == DURATION else _bytes(unit)
            if worth < 0 or unit_start == 0:
                return -1.0
            total, amount, scale = total + amount * worth, 0.0, 0.0
        at += 1
    return total


@kernel(inline=True)
def _milliseconds(unit: np.ndarray) -> float:
    """What one of this unit is worth, or -1. It tells the spellings of `TIME_UNIT` apart by few letters."""
    letter = unit[0]
    if letter == _M:
        if len(unit) == 1 or (len(unit) > 2 and unit[2] == _N):  # m, min
            return 60e3
        return 1e-3 if len(unit) > 5 and unit[1] == _I and unit[3] != unit[2] else 1.0  # microseconds, or ms
    if letter == _S:
        return 1e3
    if letter == _H:
        return 3600e3
    if letter == _D:
        return 86_400e3
    if letter == _W:
        return 604_800e3
    if letter == _N:
        return 1e-6
    return 1e-3 if len(unit) == 2 or letter < 128 or len(unit) == 4 else -1.0  # us, µs


@kernel(inline=True)
def _bytes(unit: np.ndarray) -> float:
    """Programs write KB for 1,024 bytes far more often than for 1,000."""
    worth = 1.0
    for prefix in (_K, _M, _G, _LOWER_T, _P):
        worth *= 1024
        if unit[0] | _LOWER_CASE_BIT == prefix:
            return worth
    return 1.0 if unit[0] < 128 else -1.0


@kernel(inline=True)
def _put_quantity(out: np.ndarray, n: np.uint64, quantity: float) -> np.uint64:
    """To six decimals. Writes nothing for one that is negative or too large."""
    if not 0 <= quantity < 1e18:
        return n
    whole = int(quantity + 5e-7)
    fraction, digits = max(int((quantity - whole) * 1e6 + 0.5), 0) % 1_000_000, 6
    if whole >= 10**9:  # `put_number` takes 32 bits.
        return put_number(out, put_number(out, n, whole // 10**9, 1), whole % 10**9, 9)
    n = put_number(out, n, whole, 1)
    if fraction == 0:
        return n
    while fraction % 10 == 0:
        fraction, digits = fraction // 10, digits - 1
    return put_number(out, put_byte(out, n, _POINT), fraction, digits)
