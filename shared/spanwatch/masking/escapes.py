"""A text with its escapes undone, since `greg%40example.com` is an address too."""

import html
import re
import urllib.parse
from bisect import bisect_right

_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_ESCAPE = re.compile(
    r"%(?:25)?[0-7][0-9a-fA-F]|(?:%[89a-fA-F][0-9a-fA-F])+"
    r"""|\\{1,7}(?:u[0-9a-fA-F]{4}|x[0-7][0-9a-fA-F]|[nrt"/])"""
    r"|&(?:#[0-9]{1,6}|#x[0-9a-fA-F]{1,5}|[a-z]{2,6});"
    rf"|\x1b\[[0-9;]{{0,20}}m|[{_INVISIBLE}]"
)
_MAY_START_ESCAPE = re.compile(rf"[%\\&\x1b{_INVISIBLE}]")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def has_escapes(text: str) -> bool:
    return bool(_MAY_START_ESCAPE.search(text) and _ESCAPE.search(text))


class Unescaped:
    """`text` has no URL, JSON or HTML escapes, colors or invisible characters."""

    def __init__(self, original: str) -> None:
        pieces = []
        self._ends, self._original_ends = [0], [0]  # Of each escape.
        for escape in _ESCAPE.finditer(original):
            before, plain = original[self._original_ends[-1] : escape.start()], _unescape(escape[0])
            pieces += [before, plain]
            self._ends.append(self._ends[-1] + len(before) + len(plain))
            self._original_ends.append(escape.end())
        self.text = "".join(pieces) + original[self._original_ends[-1] :]

    def original_offset(self, offset: int) -> int:
        escape = bisect_right(self._ends, offset) - 1
        return self._original_ends[escape] + offset - self._ends[escape]


def _unescape(escape: str) -> str:
    if escape.startswith("%"):
        return urllib.parse.unquote(urllib.parse.unquote(escape))
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape.startswith("\\"):
        name = escape.lstrip("\\")
        return chr(int(name[1:], 16)) if len(name) > 1 else _CONTROLS.get(name, name)
    return ""
