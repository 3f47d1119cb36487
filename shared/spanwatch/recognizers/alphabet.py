"""The alphabet that patterns are matched in: ASCII, one stand-in for other letters, and one for the rest.

Each code point folds to one symbol, so offsets don't move. Digits of every script, full-width forms, spaces
and dashes fold to their ASCII twins, so a pattern is written once for all of them.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np

OTHER_LETTER, OTHER_SIGN = "é", "§"
ALPHABET = "".join(map(chr, range(128))) + OTHER_LETTER + OTHER_SIGN
IS_ALPHANUMERIC = np.array([symbol.isalnum() for symbol in ALPHABET])

# These scripts put no space between a value and the next word, so their letters count as punctuation.
_UNSPACED_SCRIPTS = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "HANGUL",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)
_UNKNOWN = 255
_symbols = np.full(0x110000, _UNKNOWN, np.uint8)  # Filled on first sight: all of Unicode takes a second.


def fold_character(character: str) -> str:
    """The symbol of the alphabet that stands for this character."""
    plain = unicodedata.normalize("NFKC", character)
    if len(plain) != 1:
        plain = character
    if plain.isascii():
        return plain
    category = unicodedata.category(plain)
    if category == "Nd":
        return str(unicodedata.digit(plain))
    if category == "Pd" or plain == "\N{MINUS SIGN}":
        return "-"
    if plain == "\N{RIGHT SINGLE QUOTATION MARK}":
        return "'"
    if category[0] == "Z":
        return " "
    if category[0] in "LM" and not unicodedata.name(plain, "").startswith(_UNSPACED_SCRIPTS):
        return OTHER_LETTER
    return OTHER_SIGN


def fold_text(text: str) -> str:
    return (
        text if text.isascii() else "".join(map(ALPHABET.__getitem__, fold_codes(code_points(text)).tolist()))
    )


def fold_codes(codes: np.ndarray) -> np.ndarray:
    """Code points, as uint8 indexes into `ALPHABET`."""
    if not len(codes) or codes[codes.argmax()] < 128:  # For one string, `max` takes four times as long.
        return codes.astype(np.uint8)
    symbols = _symbols.take(codes)
    if symbols.max() == _UNKNOWN:
        new = np.unique(codes[symbols == _UNKNOWN])
        _symbols[new] = [ALPHABET.index(fold_character(chr(code))) for code in new.tolist()]
        symbols = _symbols.take(codes)
    return symbols


def code_points(text: str) -> np.ndarray:
    if text.isascii():
        return np.frombuffer(text.encode("ascii"), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def join_codes(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The code points of all the strings, and int64[strings + 1] bounds of each string in them."""
    bounds = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=bounds[1:])
    return code_points("".join(strings)), bounds
