"""The kernels that replace each value of a line by its placeholder, and number the shapes that result."""

from typing import NamedTuple

import numpy as np

from spanwatch.native.jit import kernel

_EQUALS, _QUOTE, _COLON, _SPACE, _BACKSLASH, _NEWLINE = b'=": \\\n'
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Lines(NamedTuple):
    """Entries as arrays, for kernels."""

    codes: np.ndarray  # uint32; the code points of each entry, and a newline
    first_code: np.ndarray  # int64[entries + 1]
    origins: np.ndarray  # int32; for each character of a shape, and for its end, the offset in its entry
    first_origin: np.ndarray  # int64[entries + 1]


class ShapeRules(NamedTuple):
    placeholders: np.ndarray  # uint32[kinds]
    kept: np.ndarray  # int32[kinds]; how many of a match's first characters are no part of its value
    ends_value: np.ndarray  # bool[128]; the characters at which an unquoted value after `=` stops
    word: int  # The placeholder of an unquoted value of no known kind.
    text: int  # That of a quoted one.
    first: int  # The first and the last of all placeholders.
    last: int


class Found(NamedTuple):
    """The scanner's matches, in order. Each column is int32[matches]."""

    line: np.ndarray
    start: np.ndarray  # From the start of its line.
    end: np.ndarray
    kind: np.ndarray


@kernel()
def fold_values(
    codes: np.ndarray,
    bounds: np.ndarray,
    found: Found,
    rules: ShapeRules,
    shapes: np.ndarray,
    origins: np.ndarray,
) -> int:
    """Write the shape of each line, and a newline after it, to `shapes` (uint32[codes]). Returns the length.

    Line i is `codes[bounds[i]:bounds[i + 1]]`, and ends in its only newline. `origins` (int32[codes]) gets,
    for each character of a shape, its offset in its line. Values are the matches, what follows `key=`, and
    the string after `"key":`. Linear, as a quote that is never closed takes the rest of its line.
    """
    size, match = np.uint64(0), 0
    for line in range(len(bounds) - 1):
        text = codes[bounds[line] : bounds[line + 1]]
        at = 0
        while at < len(text):
            has_match = match < len(found.line) and found.line[match] == line
            literal_end = found.start[match] if has_match else len(text)
            start = end = -1  # Of the next value.
            placeholder = rules.text
            while at < literal_end and start < 0:
                code = text[np.uint64(at)]
                shapes[size] = rules.text if rules.first <= code <= rules.last else code
                origins[size] = at
                size, at = size + np.uint64(1), at + 1
                if code == _EQUALS or code == _COLON:  # noqa: SIM109 (in a kernel, `in` is a loop)
                    start, end = _keyed_value(text, at - 1, rules.ends_value)

            if start < 0 and not has_match:
                break
            is_quoted = start > at
            starts_match = has_match and found.start[match] == start
            # A keyed value has the kind of a match that fills it, but for a full stop or a percent sign.
            if start < 0 or (
                starts_match and (found.end[match] == end if is_quoted else found.end[match] >= end - 1)
            ):
                end, kind = found.end[match], found.kind[match]
                start, placeholder = min(found.start[match] + rules.kept[kind], end), rules.placeholders[kind]
            elif not is_quoted:
                placeholder = rules.word
            while match < len(found.line) and found.line[match] == line and found.start[match] < end:
                end, match = max(end, found.end[match]), match + 1

            for kept in range(at, start):
                shapes[size], origins[size], size = text[kept], kept, size + np.uint64(1)
            if start < end:
                shapes[size], origins[size], size = placeholder, start, size + np.uint64(1)
            at = end
    return int(np.int64(size))


@kernel()
def number_shapes(
    shapes: np.ndarray, first: np.ndarray, table: np.ndarray, numbers: np.ndarray, distinct: np.ndarray
) -> int:
    """Number the shapes by their first appearance, so that Python sees each of them only once.

    `shapes` is as `fold_values` wrote it. Fills `first` (int64[lines + 1]) with where each line's starts, and
    `numbers` (int64[lines]). Copies each new shape to `distinct` (uint32[shapes]), and returns that length.
    `table` (int64, all -1, a power of two above the lines) is for open addressing, and holds first lines.
    """
    at, size, count = np.uint64(0), 0, 0
    first[0] = 0
    for line in range(len(numbers)):
        hash = np.uint64(0)
        while shapes[at] != _NEWLINE:
            hash, at = (hash << np.uint64(5)) + hash + shapes[at], at + np.uint64(1)
        at += np.uint64(1)
        first[line + 1] = at
        shape = shapes[first[line] : first[line + 1]]
        slot = np.int64(hash * _GOLDEN_RATIO >> np.uint64(32)) & (len(table) - 1)
        while table[slot] >= 0 and not are_equal(shape, shapes[first[table[slot]] : first[table[slot] + 1]]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], numbers[line], count = line, count, count + 1
            for code in shape:
                distinct[size], size = code, size + 1
        numbers[line] = numbers[table[slot]]
    return size


@kernel(inline=True)
def are_equal(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays of code points (uint32) are the same. Linear, with no early exit."""
    if len(a) != len(b):
        return False
    difference = np.uint32(0)
    for at in range(len(a)):
        difference |= a[at] ^ b[at]
    return difference == 0


@kernel(inline=True)
def _keyed_value(text: np.ndarray, sign: int, ends_value: np.ndarray) -> tuple[int, int]:
    """The start and end of the value after the `=` or `:` at `sign`, without its quotes, or -1 and -1."""
    if sign == 0:
        return -1, -1
    key_end, start = text[sign - 1], sign + 1
    if text[sign] == _COLON:
        if key_end != _QUOTE:
            return -1, -1
        if text[start] == _SPACE:
            start += 1
        if text[start] != _QUOTE:
            return -1, -1
    elif key_end < 128 and ends_value[key_end]:
        return -1, -1

    if text[start] == _QUOTE:
        end = start = start + 1
        while text[end] != _QUOTE and text[end] != _NEWLINE:
            end += 2 if text[end] == _BACKSLASH and text[end + 1] != _NEWLINE else 1
        return start, end
    end = start
    while text[end] >= 128 or not ends_value[text[end]]:
        end += 1
    return (start, end) if end > start else (-1, -1)
