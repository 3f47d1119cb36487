"""The kernel that reads minutes and seconds, so that a time is parsed in Python only when its hour is new."""

import numpy as np

from spanwatch.native.jit import kernel

_ZERO, _NINE, _FIVE, _COLON, _POINT, _COMMA = b"095:.,"


@kernel()
def read_clocks(codes: np.ndarray, ranges: np.ndarray, microseconds: np.ndarray, is_new: np.ndarray) -> None:
    """For each time `codes[ranges[i, 0]:ranges[i, 1]]`, fill in the microseconds past its hour (int64), and
    whether the rest of it is spelled differently from that of the time before it (bool).

    A time with no clock like 9:05:00 is 0 past its hour, and all of it is the rest. Linear in the ranges.
    """
    last_before, last_after = codes[:0], codes[:0]
    for index in range(len(ranges)):
        text = codes[ranges[index, 0] : ranges[index, 1]]
        start = end = _minutes_at(text)
        microseconds[index] = 0
        if start < len(text):
            seconds = 60 * _two_digits(text, start + 1) + _two_digits(text, start + 4)
            end, fraction, worth = start + 6, 0, 100_000
            is_fraction = end + 1 < len(text) and (text[end] == _POINT or text[end] == _COMMA)
            if is_fraction or (end + 4 == len(text) and text[end] == _COLON):
                end += 1
                while _is_digit(text, end):
                    end, fraction, worth = end + 1, fraction + worth * (text[end] - _ZERO), worth // 10
            microseconds[index] = seconds * 1_000_000 + fraction
        before, after = text[:start], text[end:]
        is_new[index] = not (_equal(before, last_before) and _equal(after, last_after))
        last_before, last_after = before, after


@kernel(inline=True)
def _minutes_at(text: np.ndarray) -> int:
    """Where `:MM:SS` follows an hour of one or two digits, or else the length of the text."""
    for at in range(1, len(text) - 5):
        if text[at] == _COLON and text[at + 3] == _COLON and not _is_digit(text, at + 6):
            is_hour = _is_digit(text, at - 1) and not (_is_digit(text, at - 2) and _is_digit(text, at - 3))
            if is_hour and _is_under_sixty(text, at + 1) and _is_under_sixty(text, at + 4):
                return at
    return len(text)


@kernel(inline=True)
def _is_digit(text: np.ndarray, at: int) -> bool:
    return 0 <= at < len(text) and _ZERO <= text[at] <= _NINE


@kernel(inline=True)
def _is_under_sixty(text: np.ndarray, at: int) -> bool:
    return _ZERO <= text[at] <= _FIVE and _is_digit(text, at + 1)


@kernel(inline=True)
def _two_digits(text: np.ndarray, at: int) -> int:
    return 10 * (text[at] - _ZERO) + text[at + 1] - _ZERO


@kernel(inline=True)
def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    if len(a) != len(b):
        return False
    for at in range(len(a)):  # noqa: SIM110 (a kernel has no `all`)
        if a[at] != b[at]:
            return False
    return True
