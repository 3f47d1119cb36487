"""The kernel that reads the end of each time, so that Python parses one only when its start is new."""

import numpy as np

from spanwatch.log_templates.lines.shape_kernel import are_equal
from spanwatch.native.jit import kernel

_ZERO, _NINE, _FIVE, _COLON, _POINT, _COMMA, _SPACE = b"095:., "


@kernel()
def read_clocks(
    codes: np.ndarray, ranges: np.ndarray, reads_digits: bool, microseconds: np.ndarray, is_new: np.ndarray
) -> None:
    """For each time `codes[ranges[i, 0]:ranges[i, 1]]`, fill in the worth of its quickly changing part in
    `microseconds` (int64), and whether its other parts differ from those of the time before it (bool).

    That part is the minutes and seconds of 9:05:00.25. With `reads_digits`, it is also those of
    240307 090500, or what an epoch number has under 1,000 seconds. Other times have none. It is linear.
    """
    last_before, last_after = codes[:0], codes[:0]
    for index in range(len(ranges)):
        text = codes[ranges[index, 0] : ranges[index, 1]]
        start = end = _minutes_at(text)
        seconds = 0
        if start < len(text):
            seconds, end = 60 * _two_digits(text, start + 1) + _two_digits(text, start + 4), start + 6
        elif reads_digits and _leading_digits(text) in (10, 13):
            start, end = 7, 10
            seconds = 10 * _two_digits(text, 7) + text[9] - _ZERO
        elif reads_digits and _is_compact(text):
            start, end = 9, 13
            seconds = 60 * _two_digits(text, 9) + _two_digits(text, 11)

        fraction, worth = 0, 100_000
        if end + 1 < len(text):
            has_mark = text[end] == _POINT or text[end] == _COMMA
            if has_mark or (text[end] == _COLON and end + 4 == len(text)):
                end += 1
        while _is_digit(text, end):
            end, fraction, worth = end + 1, fraction + worth * (text[end] - _ZERO), worth // 10
        microseconds[index] = seconds * 1_000_000 + fraction
        before, after = text[:start], text[end:]
        is_new[index] = not (are_equal(before, last_before) and are_equal(after, last_after))
        last_before, last_after = before, after


@kernel(inline=True)
def _leading_digits(text: np.ndarray) -> int:
    """How many ASCII digits the text starts with."""
    count = 0
    while _is_digit(text, count):
        count += 1
    return count


@kernel(inline=True)
def _is_compact(text: np.ndarray) -> bool:
    """Whether it is shaped like `240307 090500`."""
    return len(text) == 13 and text[6] == _SPACE and _is_under_sixty(text, 9) and _is_under_sixty(text, 11)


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
    """False outside the text."""
    return 0 <= at < len(text) and _ZERO <= text[at] <= _NINE


@kernel(inline=True)
def _is_under_sixty(text: np.ndarray, at: int) -> bool:
    """Whether 00 to 59 stands at `at`, which must lie inside the text."""
    return _ZERO <= text[at] <= _FIVE and _is_digit(text, at + 1)


@kernel(inline=True)
def _two_digits(text: np.ndarray, at: int) -> int:
    """The number that the digits at `at` and `at + 1` spell. The caller has checked both."""
    return 10 * (text[at] - _ZERO) + text[at + 1] - _ZERO
