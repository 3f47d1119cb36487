"""Lists of symbols, from JSON straight to the arrays that the tokenizer scans.

Making a Python string of each symbol and joining them again would take a third of a classifier's time.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from spanwatch.native.jit import kernel

SYMBOL_END = 0xDFFF  # Follows each symbol in `codes`. A lone surrogate, so no valid text holds it.
_OPEN, _CLOSE, _QUOTE, _COMMA, _SPACE = b'[]", '


class PackedSymbols(Sequence[list[str]]):
    """Lists of symbols, each of which becomes Python objects only if it is asked for."""

    def __init__(
        self, arrays: list[msgspec.Raw], codes: np.ndarray, lengths: np.ndarray, counts: np.ndarray
    ) -> None:
        self._arrays = arrays
        self.codes = codes  # uint32; the code points of all symbols, each followed by SYMBOL_END
        self.lengths = lengths  # int64[lists]; how many of `codes` each list has
        self.counts = counts  # int64[lists]; its symbols

    def __len__(self) -> int:
        return len(self._arrays)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._arrays[index]
        return (
            list(map(msgspec.json.decode, chosen))
            if isinstance(chosen, list)
            else msgspec.json.decode(chosen)
        )


def pack(arrays: list[msgspec.Raw]) -> PackedSymbols | None:
    """Each must be valid JSON. Gives None unless all are arrays of strings that have no escapes."""
    joined = b"".join(arrays)
    if b"\\" in joined:
        return None
    text = np.array([joined.decode()]).view(np.uint32)
    codes = np.empty_like(text)
    lengths, counts = np.empty((2, len(arrays)), np.int64)
    size = _strip_syntax(text, codes, lengths, counts)
    return PackedSymbols(arrays, codes[:size], lengths, counts) if size >= 0 else None


@kernel()
def _strip_syntax(text: np.ndarray, codes: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> int:
    """Fill the arrays of a `PackedSymbols`. Returns the number of codes, or -1 for another kind of value.

    `text` (uint32 code points) is `len(lengths)` valid JSON values without a backslash, so each quote opens
    or closes a string. `codes` must be as long as `text`. Costs O(len(text)).
    """
    at, size, one = np.uint64(0), np.uint64(0), np.uint64(1)
    for array in range(len(lengths)):
        if text[at] != _OPEN:
            return -1
        first, symbols = size, 0
        while text[at := at + one] != _CLOSE:
            if text[at] == _QUOTE:
                while text[at := at + one] != _QUOTE:
                    codes[size], size = text[at], size + one
                codes[size], size, symbols = SYMBOL_END, size + one, symbols + 1
            elif text[at] != _COMMA and text[at] > _SPACE:
                return -1
        at += one
        lengths[array], counts[array] = size - first, symbols
    return int(np.int64(size))
