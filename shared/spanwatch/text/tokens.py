"""Strings to tokens with offsets, a batch at a time and with no Python object per token.

`words` are runs of letters, runs of digits, and every other visible character alone; scripts written
without spaces go character by character. `chars` are all characters, spaces too. Neither splits what
a reader sees as one character. A list of symbols is its own tokens, whatever the unit.

Stored models are keyed by these hashes, so a change here is a change of the model format.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.native.jit import kernel
from spanwatch.text import String
from spanwatch.text.packed_symbols import SYMBOL_END, PackedSymbols

Unit = Literal["words", "chars"]

LETTER, DIGIT, UNSPACED, OTHER = 1, 2, 3, 4
_BLANK, _MARK, _FLAG_HALF = 5, 6, 7
_CATEGORY = 7  # The mask of the values above; the bits below are set beside them.
_UPPER, _PICTOGRAPH, _JOINS_LETTER = 8, 16, 32
_ZERO_WIDTH_JOINER = 0x200D

_SYMBOL_END = chr(SYMBOL_END)
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_ONE, _CODE_BITS, _CODE_MASK = np.uint64(1), np.uint64(21), np.uint64(0x1FFFFF)

# Facts about each code point, filled on first sight: all of Unicode would take seconds.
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


def tokenize(strings: Sequence[String], unit: Unit = "words", facets: bool = True) -> Tokens:
    """Tokenize a batch, in time and memory linear in its size. `facets` take half the time."""
    codes, lengths, symbols = _code_points(strings)
    while True:
        unknown, *arrays = _scan(codes, lengths, symbols, unit == "chars", facets, _traits, _folded)
        if unknown == 0:
            return Tokens(*arrays)
        if unknown < 0:
            raise BadRecord("invalid_text", "a symbol holds a lone surrogate, which is not text")
        _describe(sorted(set(codes[_traits.take(codes) == 0].tolist())))


def _code_points(strings: Sequence[String]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All of them, how many each string has, and its number of symbols, or -1 for a text."""
    if type(strings) is PackedSymbols:
        return strings.codes, strings.lengths, strings.counts
    try:
        texts: Sequence[str] = strings  # type: ignore[assignment]
        joined = "".join(texts)
        symbols = np.full(len(strings), -1, np.int64)
    except TypeError:
        texts = [s if isinstance(s, str) else _SYMBOL_END.join([*s, ""]) for s in strings]
        joined = "".join(texts)
        symbols = np.array([-1 if isinstance(s, str) else len(s) for s in strings], np.int64)
    codes = np.array([joined]).view(np.uint32)[: len(joined)]
    return codes, np.fromiter(map(len, texts), np.int64, len(texts)), symbols


def _describe(codes: list[int]) -> None:
    characters = "".join(map(chr, codes))
    traits = bytearray(map(_plain_traits, map(unicodedata.category, characters)))
    for pattern, trait in _special_traits(max(codes, default=0) <= 0xFF):
        for run in pattern.finditer(characters):
            traits[run.start() : run.end()] = [trait] * len(run[0])
    is_folded = unicodedata.normalize("NFD", characters.casefold()) == characters
    _folded[codes] = codes if is_folded else list(map(_fold, characters))
    _traits[codes] = traits


def _fold(character: str) -> int:
    folded = unicodedata.normalize("NFD", character.casefold())
    if len(folded) == 1:
        return ord(folded)
    return sum(ord(part) << (21 * i) for i, part in enumerate(folded if len(folded) <= 3 else character))


@cache
def _plain_traits(category: str) -> int:
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return _BLANK
    if category[0] == "L":
        return LETTER | (_UPPER if category in ("Lu", "Lt") else 0)
    return DIGIT if category == "Nd" else OTHER


@cache
def _special_traits(is_latin: bool) -> list[tuple[Any, int]]:
    """Patterns for the traits that need properties which `unicodedata` lacks. Of two, the later holds."""
    if is_latin:  # So plain Latin text never loads `regex`.
        return [(re.compile("[©®]"), OTHER | _PICTOGRAPH)]
    import regex

    marks = r"[\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}\p{GCB=V}\p{GCB=T}\p{M}]"
    patterns = {
        r"(?=[\p{L}\p{Nl}])[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Lb=SA}ー]": UNSPACED,
        r"\p{Extended_Pictographic}": OTHER | _PICTOGRAPH,
        r"\p{Regional_Indicator}": _FLAG_HALF,
        marks: _MARK,
        r"(?=\p{InCB=Linker})" + marks: _MARK | _JOINS_LETTER,
    }
    return [(regex.compile(f"(?:{pattern})+"), trait) for pattern, trait in patterns.items()]


@kernel(allocates=True)
def _scan(
    codes: np.ndarray,
    lengths: np.ndarray,
    symbols: np.ndarray,
    by_character: bool,
    with_facets: bool,
    traits: np.ndarray,
    folded: np.ndarray,
) -> tuple:
    """A status, then the fields of `Tokens`.

    The status is 1 if a code point has no traits yet, -1 if a symbol holds SYMBOL_END, and else 0.
    """
    room = len(codes)
    first, base = np.zeros(len(lengths) + 1, np.int64), np.zeros(len(lengths) + 1, np.int64)
    start, end = np.empty(room, np.int32), np.empty(room, np.int32)
    word, category = np.empty(room, np.uint64), np.empty(room, np.uint8)
    facets, at = np.empty((room * with_facets, FACETS), np.uint32), np.empty(room, np.int64)
    tokens = Tokens(first, start, end, word, category, facets, at, codes, base, symbols >= 0)
    if with_facets or by_character:
        status = _fill(tokens, lengths, symbols, by_character, with_facets, traits, folded)
    else:
        status = _fill(tokens, lengths, symbols, False, False, traits, folded)
    n = first[-1]
    return status, first, start[:n], end[:n], word[:n], category[:n], facets[:n], at[:n], *tokens[-3:]


@kernel(inline=True)
def _fill(
    tokens: Tokens,
    lengths: np.ndarray,
    symbols: np.ndarray,
    by_character: bool,
    with_facets: bool,
    traits: np.ndarray,
    folded: np.ndarray,
) -> int:
    """Indexes are unsigned, which spares numba's check for negative ones."""
    codes, n, i, least = tokens.codes, np.uint64(0), np.uint64(0), np.uint8(1)
    for code in codes:
        least = min(least, traits[code])
    if least == 0:
        return 1
    for s in range(len(lengths)):
        origin, stop, first = i, i + np.uint64(lengths[s]), n
        while symbols[s] >= 0 and i < stop:
            i = _read_token(tokens, n, i, stop, True, by_character, with_facets, traits, folded) + _ONE
            tokens.start[n], tokens.end[n], n = n - first, n - first + _ONE, n + _ONE
        spaced = True
        while i < stop:
            if not by_character and traits[codes[i]] == _BLANK:
                i, spaced = i + _ONE, True
                continue
            j = _read_token(tokens, n, i, stop, False, by_character, with_facets, traits, folded)
            space_follows = (j == stop) | (traits[codes[min(j, stop - _ONE)]] == _BLANK)
            if with_facets:
                for facet in (SHAPE, OUTLINE):
                    tokens.facets[n, facet] |= np.int64(spaced) << 6 | np.int64(space_follows) << 7
            tokens.start[n], tokens.end[n], n = i - origin, j - origin, n + _ONE
            spaced = traits[codes[j - _ONE]] == _BLANK if by_character else space_follows
            i = min(j + np.uint64(space_follows & (not by_character)), stop)
        tokens.first[s + 1], tokens.base[s + 1] = n, stop
        if symbols[s] >= 0 and np.int64(n - first) != symbols[s]:
            return -1
    return 0


@kernel(inline=True)
def _read_token(
    tokens: Tokens,
    n: np.uint64,
    i: np.uint64,
    stop: np.uint64,
    symbolic: bool,
    by_character: bool,
    with_facets: bool,
    traits: np.ndarray,
    folded: np.ndarray,
) -> np.uint64:
    """Describe token `n`, which starts at `i`, and return where it ends."""
    codes, j = tokens.codes, i
    trait = opening = traits[codes[i]]
    category = opening & _CATEGORY
    run = category if category <= DIGIT and not by_character else -1
    digest = prefix = _PRIME
    tail, capitals = np.uint64(0), 0
    while not (symbolic and codes[j] == SYMBOL_END):
        parts = np.uint64(codes[j]) if symbolic and not by_character else folded[codes[j]]
        tail = (tail << _CODE_BITS) | (parts & _CODE_MASK)
        digest = _absorb(digest, parts & _CODE_MASK)
        while parts := parts >> _CODE_BITS:
            digest = _absorb(digest, parts & _CODE_MASK)
        prefix = digest if np.int64(j - i) < 3 else prefix
        capitals, before, j = capitals + (trait & _UPPER) // _UPPER, trait, j + _ONE
        if j == stop:
            break
        trait = traits[codes[j]]
        if symbolic or trait & _CATEGORY == run:
            continue
        if not (
            trait & _CATEGORY == _MARK
            or (trait & _PICTOGRAPH and codes[j - _ONE] == _ZERO_WIDTH_JOINER)
            or (before & _JOINS_LETTER and trait & _CATEGORY == category)
            or (trait == _FLAG_HALF and category == _FLAG_HALF and j - i == _ONE)
        ):
            break

    size, kind = int(np.int64(j - i)), min(category, OTHER)
    tokens.word[n], tokens.at[n], tokens.category[n] = digest, i, kind
    if not with_facets:
        return j

    # An outline is the category, the case, the punctuation mark and, in a text, the spaces on either side.
    case = (capitals > 0) * (1 + (capitals < size) * (2 - ((capitals == 1) & (opening & _UPPER > 0))))
    mark = ((kind == OTHER) & (opening & _PICTOGRAPH == 0)) * codes[i] + (kind == DIGIT) * min(size, 12)
    tokens.facets[n, OUTLINE] = outline = kind | case << 3 | np.int64(size == 1) << 5 | mark << 11
    tokens.facets[n, SHAPE] = outline | (kind == LETTER) * min(size, 7) << 8
    tokens.facets[n, PREFIX] = prefix >> np.uint64(32)
    tokens.facets[n, SUFFIX] = ((tail << _ONE >> _ONE) * _PRIME) >> np.uint64(32)
    return j


@kernel(inline=True)
def _absorb(digest: np.uint64, value: np.uint64) -> np.uint64:
    digest = (digest ^ value) * _PRIME
    return digest ^ (digest >> np.uint64(29))
