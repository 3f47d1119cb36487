"""Which lines continue an entry: stack traces, and whatever is indented.

A line that merely lacks a header is an entry of its own. It may be the last words of a program that crashed.
"""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

from spanwatch.log_levels import LEVELS

_EXCEPTION = r"(?:[\w$]++\.)*+(?=[A-Z])[\w$]*(?:Exception|Error|Throwable|Exit|Interrupt)\b"
_ALWAYS = re.compile(
    r"[ \t]|Caused by:|[\])}][,;]?\s*$|goroutine \d+ \[|\[signal SIG|stack backtrace:"
    r"|During handling of the above exception|The above exception was the direct cause"
)
_AFTER_ENTRY = re.compile(rf"{_EXCEPTION}(?::|\s*$)|Traceback \(most recent call last\)")
_LIKELY = re.compile(rf"(?![\d{{]|[A-Z][a-z][a-z] [ \d]|\[\d)(?:{_ALWAYS.pattern}|{_AFTER_ENTRY.pattern})")
# Python's last line may name any class, and Go's frames are not indented.
_IN_TRACE = re.compile(
    r"(?:[\w.]*[A-Z]\w*|socket\.\w+)(?:: |\s*$)|[\w./*()-]+\(.*\)\s*$|created by |at \S+\("
)
_CLOCK = re.compile(r"\d:\d\d")
_LEVEL = re.compile(rf"\[?(?:{'|'.join(LEVELS)})[\s:\]]")
# A header that is aligned to the right, such as " 9:05:01" or " INFO".
_PADDED_HEADER = re.compile(rf" {{1,2}}\d[\d/.-]* ?\d?\d?:\d\d:| {_LEVEL.pattern}")
_THROWN = re.compile(rf"\n(?:Caused by: )?({_EXCEPTION})")
_MAX_LOOKED_AT = 300


def continuations(previous: str | None, lines: Sequence[str]) -> list[int]:
    """The indexes of the lines that continue an entry. `previous` is the line before them, if any."""
    # Few lines can continue an entry: those that look it, and the line after each of those.
    likely = list(compress(range(len(lines)), map(_LIKELY.match, lines)))
    found = []
    for index in sorted({0, *likely, *(index + 1 for index in likely)} - {len(lines)}):
        before = lines[index - 1] if index else previous
        if before and _continues(before[:_MAX_LOOKED_AT], lines[index][:_MAX_LOOKED_AT]):
            found.append(index)
    return found


def thrown(entry: str) -> dict[str, Any] | None:
    """The span of the last exception that the entry's trace names: in Java, that is the root cause."""
    matches = list(_THROWN.finditer(entry))
    if not matches:
        return None
    start, end = matches[-1].span(1)
    return {"start": start, "end": end, "label": "exception", "type": "word", "text": entry[start:end]}


def _continues(before: str, line: str) -> bool:
    if _ALWAYS.match(line):
        return not _PADDED_HEADER.match(line)
    is_in_trace = before[0] in " \t" or before.startswith(("goroutine ", "During handling", "The above exc"))
    if _AFTER_ENTRY.match(line):
        return is_in_trace or _has_header(before, 60)
    return is_in_trace and bool(_IN_TRACE.match(line)) and not _has_header(line, 40)


def _has_header(line: str, within: int) -> bool:
    return bool(_CLOCK.search(line, 0, within) or _LEVEL.match(line))
