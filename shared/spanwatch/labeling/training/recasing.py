"""Some training texts are learned in lower or upper case, so that a model can't rely on case alone."""

import zlib

from spanwatch.text import String

# For each of the two cases. More cost accuracy after few examples, and fewer cost it on recased input.
_ONE_IN = 16


def recased(string: String) -> String:
    """The choice follows from the text, so a retraction makes the same one. Offsets never change."""
    if not isinstance(string, str):
        return string
    draw = zlib.crc32(string.encode(errors="replace")) % _ONE_IN
    if draw > 1:
        return string
    changed = string.upper() if draw else string.lower()
    return changed if len(changed) == len(string) else string  # "ß" becomes "SS".
