"""Strings to tokens with offsets, a batch at a time and with no Python object per token.

`words` are runs of letters, runs of digits, and every other visible character alone; scripts written
without spaces go character by character. `chars` are all characters, spaces too. Neither splits what
a reader sees as one character. A list of symbols is its own tokens, whatever the unit.

Stored models are keyed by these hashes, so a change here is a change of the model format.
"""

import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.jit import njit
from spanwatch.records import String

Unit = Literal["words", "chars"]

LETTER, DIGIT, UNSPACED, OTHER = 1, 2, 3, 4
_BLANK, _MARK, _FLAG_HALF = 5, 6, 7
_CATEGORY = 7  # The mask of the values above; the bits below are set beside them.
_UPPER, _PICTOGRAPH, _JOINS_LETTER = 8, 16, 32
_ZERO_WIDTH_JOINER = 0x200D

SYMBOL_END = 0xDFFF  # Follows each symbol in `codes`. A lone surrogate, so no valid text holds it.
_SYMBOL_END = chr(SYMBOL_END)
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 256

# Facts about each code point, filled a block at a time on first sight: all of Unicode would take seconds.
_traits = np.zeros(0x110000, np.uint8)
_folded = np.zeros(0x110000, np.uint64)  # Up to three code points of 21 bits, the first one lowest.

# The columns of `Tokens.facets`. A shape is an outline with a length; affixes are three characters.
SHAPE, OUTLINE, PREFIX, SUFFIX, FACETS = range(5)


class Tokens(NamedTuple):
    """String i owns tokens `first[i]:first[i + 1]` and code points `base[i]:base[i + 1]`."""

    first: np.ndarray  # int64[strings + 1]
    start: np.ndarray  # int32[tokens]; in its own string, in code points or symbols
    end: np.ndarray  # int32[tokens]
    word: (
        np.ndarray
    )  # uint64[tokens]; hash of the token, case-folded and decomposed unless a symbol among words
    category: np.ndarray  # uint8[tokens]; LETTER, DIGIT, UNSPACED or OTHER
    facets: np.ndarray  # uint32[tokens, FACETS]; hashes of what a word shares with others
    at: np.ndarray  # int64[tokens]; where it starts in `codes`
    codes: np.ndarray  # uint32; all strings' code points
    base: np.ndarray  # int64[strings + 1]
    symbolic: np.ndarray  # bool[strings]


def tokenize(strings: Sequence[String], unit: Unit = "words") -> Tokens:
    """Tokenize a batch, in time and memory linear in its size."""
    try:
        texts: Sequence[str] = strings  # type: ignore[assignment]
        joined = "".join(texts)
        symbols = np.full(len(strings), -1, np.int64)
    except TypeError:
        texts = [s if isinstance(s, str) else _SYMBOL_END.join([*s, ""]) for s in strings]
        joined = "".join(texts)
        symbols = np.array([-1 if isinstance(s, str) else len(s) for s in strings], np.int64)
    codes = np.array([joined]).view(np.uint32)[: len(joined)]
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    while True:
        unknown, *arrays = _scan(codes, lengths, symbols, unit == "chars", _traits, _folded)
        if unknown == 0:
            return Tokens(*arrays)
        if unknown < 0:
            raise BadRecord("invalid_text", "a symbol holds a lone surrogate, which is not text")
        _describe_blocks(np.unique(codes[_traits[codes] == 0] // _BLOCK).tolist())


def _describe_blocks(blocks: list[int]) -> None:
    for block in blocks:
        own = slice(block * _BLOCK, (block + 1) * _BLOCK)
        characters = "".join(map(chr, range(own.start, own.stop)))
        traits = list(map(_plain_traits, characters))
        for found, trait in _special_characters(characters):
            traits[ord(found) - own.start] = trait
        _folded[own] = list(map(_fold, characters))
        _traits[own] = traits


def _fold(character: str) -> int:
    folded = unicodedata.normalize("NFD", character.casefold())
    return sum(ord(part) << (21 * i) for i, part in enumerate(folded if len(folded) <= 3 else character))


def _plain_traits(character: str) -> int:
    kind = unicodedata.category(character)
    if kind[0] == "Z" or kind in ("Cc", "Cf"):
        return _BLANK
    if kind[0] == "L":
        return LETTER | (_UPPER if kind in ("Lu", "Lt") else 0)
    return DIGIT if kind == "Nd" else OTHER


def _special_characters(characters: str) -> list[tuple[str, int]]:
    """Those whose traits need properties that `unicodedata` lacks. Of two, the later holds."""
    if characters[0] == "\0":  # So plain Latin text never loads `regex`.
        return [(sign, OTHER | _PICTOGRAPH) for sign in "©®"]
    import regex

    marks = r"[\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}\p{GCB=V}\p{GCB=T}\p{M}]"
    patterns = {
        r"(?=[\p{L}\p{Nl}])[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Lb=SA}ー]": UNSPACED,
        r"\p{Extended_Pictographic}": OTHER | _PICTOGRAPH,
        r"\p{Regional_Indicator}": _FLAG_HALF,
        marks: _MARK,
        r"(?=\p{InCB=Linker})" + marks: _MARK | _JOINS_LETTER,
    }
    return [
        (found, trait) for pattern, trait in patterns.items() for found in regex.findall(pattern, characters)
    ]


@njit(cache=True, nogil=True, inline="always")
def _absorb(digest: np.uint64, value: np.uint64) -> np.uint64:
    digest = (digest ^ value) * _PRIME
    return digest ^ (digest >> np.uint64(29))


@njit(cache=True, nogil=True, inline="always")
def _token_end(codes: np.ndarray, at: int, stop: int, runs: bool, traits: np.ndarray) -> int:
    """Where the token that starts at `at` ends."""
    category = traits[codes[at]] & _CATEGORY
    runs = runs and category <= DIGIT
    i = at + 1
    if i < stop and category == _FLAG_HALF and traits[codes[i]] == _FLAG_HALF:
        i += 1
    while i < stop:
        trait = traits[codes[i]]
        if not (
            (runs and trait & _CATEGORY == category)
            or trait & _CATEGORY == _MARK
            or (trait & _PICTOGRAPH and codes[i - 1] == _ZERO_WIDTH_JOINER)
            or (traits[codes[i - 1]] & _JOINS_LETTER and trait & _CATEGORY == category)
        ):
            break
        i += 1
    return i


@njit(cache=True, nogil=True)
def _scan(
    codes: np.ndarray,
    lengths: np.ndarray,
    symbols: np.ndarray,
    by_character: bool,
    traits: np.ndarray,
    folded: np.ndarray,
) -> tuple:
    """A status, then the fields of `Tokens`. `symbols` is a list's length, or -1 for a text.

    The status is 1 if a code point has no traits yet, -1 if a symbol holds SYMBOL_END, and else 0.
    """
    status = 0
    for code in codes:
        if traits[code] == 0:
            status = 1
    room = len(codes) + 1
    first, base = np.zeros(len(lengths) + 1, np.int64), np.zeros(len(lengths) + 1, np.int64)
    start, end = np.empty(room, np.int32), np.empty(room, np.int32)
    word, category = np.empty(room, np.uint64), np.empty(room, np.uint8)
    facets, at = np.empty((room, FACETS), np.uint32), np.empty(room, np.int64)
    n = 0
    for s in range(len(lengths) if status == 0 else 0):
        i = origin = base[s]
        stop = base[s + 1] = origin + lengths[s]
        symbolic = symbols[s] >= 0
        while i < stop:
            trait = traits[codes[i]]
            if symbolic:
                j = i
                while codes[j] != SYMBOL_END:
                    j += 1
                start[n], end[n] = n - first[s], n - first[s] + 1
            elif trait == _BLANK and not by_character:
                i += 1
                continue
            else:
                j = _token_end(codes, i, stop, not by_character, traits)
                start[n], end[n] = i - origin, j - origin

            digest, tail, capitals = _PRIME, np.uint64(0), 0
            prefix = digest
            for k in range(i, j):
                parts = np.uint64(codes[k]) if symbolic and not by_character else folded[codes[k]]
                tail = (tail << np.uint64(21)) | (parts & np.uint64(0x1FFFFF))
                digest = _absorb(digest, parts & np.uint64(0x1FFFFF))
                while parts >> np.uint64(21):
                    parts >>= np.uint64(21)
                    digest = _absorb(digest, parts & np.uint64(0x1FFFFF))
                capitals += (traits[codes[k]] & _UPPER) != 0
                if k - i < 3:
                    prefix = digest
            word[n], at[n] = digest, i
            category[n] = kind = min(trait & _CATEGORY, OTHER)

            # An outline is the category, the case, the punctuation mark and the spaces on either side.
            case = (
                0
                if capitals == 0
                else 1
                if capitals == j - i
                else 2
                if capitals == 1 and trait & _UPPER
                else 3
            )
            outline = np.int64(kind) | case << 3 | np.int64(j - i == 1) << 5
            if kind == OTHER and not trait & _PICTOGRAPH:
                outline |= np.int64(codes[i]) << 11
            if not symbolic:
                outline |= np.int64(i == origin or traits[codes[i - 1]] == _BLANK) << 6
                outline |= np.int64(j == stop or traits[codes[j]] == _BLANK) << 7
            if kind == DIGIT:
                outline |= min(j - i, 12) << 11
            facets[n, OUTLINE] = outline
            facets[n, SHAPE] = outline | (min(j - i, 7) << 8 if kind == LETTER else 0)
            facets[n, PREFIX] = prefix >> np.uint64(32)
            facets[n, SUFFIX] = ((tail << np.uint64(1) >> np.uint64(1)) * _PRIME) >> np.uint64(32)
            n += 1
            i = j + symbolic
        first[s + 1] = n
        if symbolic and n - first[s] != symbols[s]:
            status = -1
    return (
        status,
        first,
        start[:n],
        end[:n],
        word[:n],
        category[:n],
        facets[:n],
        at[:n],
        codes,
        base,
        symbols >= 0,
    )
