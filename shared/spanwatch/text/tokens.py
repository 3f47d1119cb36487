"""Strings to tokens with offsets, a batch at a time and with no Python object per token.

`words` are runs of letters, runs of digits, and every other visible character alone; scripts written
without spaces go character by character. `chars` are all characters, spaces too. Neither splits what
a reader sees as one character. A list of symbols is its own tokens, whatever the unit.

Stored models are keyed by these hashes, so a model names its tokenizer's version, and a version never
changes. Version 2 gives the same words and attributes to texts that a reader would call the same: with
composed or decomposed accents, with invisible characters inside words, and with color codes or HTML between
them. It also matches words across the letter cases of Turkish and Greek.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.hashing import HASH_MULTIPLIER, absorb
from spanwatch.native.jit import kernel, typed_once
from spanwatch.text import String
from spanwatch.text.markup import blank_markup, may_hold_markup
from spanwatch.text.packed_symbols import SYMBOL_END, PackedSymbols

Unit = Literal["words", "chars"]
TOKENIZER_VERSION = 2

LETTER, DIGIT, UNSPACED, OTHER = 1, 2, 3, 4
_BLANK, _COMBINING, _FLAG_HALF = 5, 6, 7
_CATEGORY = 7  # The mask of the values above; the bits below are set beside them.
_UPPER, _PICTOGRAPH, _JOINS_LETTER = 8, 16, 32
_ZERO_WIDTH_JOINER = 0x200D
_DOT_ABOVE, _ACUTE, _LETTER_I, _DOTLESS_I, _ALPHA, _OMEGA = map(ord, "\u0307\u0301iıαω")

_SYMBOL_END = chr(SYMBOL_END)
_ONE, _CODE_BITS, _CODE_MASK = np.uint64(1), np.uint64(21), np.uint64(0x1FFFFF)

# Facts about each code point, filled on first sight: all of Unicode would take seconds.
_traits = np.zeros(0x110000, np.uint8)
_folded = np.zeros(0x110000, np.uint64)  # Up to three code points of 21 bits, the first one lowest.
_INVISIBLE = np.uint64(1 << 63)  # A flag in `_folded`.
# Soft hyphen, grapheme joiner, zero-width spaces and joiners, marks of direction, variation selectors.
_INVISIBLES = re.compile(
    "[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufe00-\ufe0f\ufeff]"
)

# The columns of `Tokens.attributes`. A shape is an outline with a length; affixes are three characters.
SHAPE, OUTLINE, PREFIX, SUFFIX, ATTRIBUTES = range(5)

# The bits of an outline and a shape, above the token's category.
CATEGORY_BITS, CASE_BITS = 7, 24
LOWER_CASE, UPPER_CASE, TITLE_CASE, MIXED_CASE = 0, 8, 16, 24
SINGLE_CHARACTER, SPACE_BEFORE, SPACE_AFTER = 32, 64, 128
LENGTH_SHIFT, _DETAIL_SHIFT = 8, 11

_BY_CHARACTER, _WITH_ATTRIBUTES, _NORMALIZES = 1, 2, 4  # The flags of `_scan`.
_DONE, _UNKNOWN_CODE_POINT, _SURROGATE_IN_SYMBOL = range(3)


class Tokens(NamedTuple):
    """String i owns tokens `first[i]:first[i + 1]` and code points `base[i]:base[i + 1]`."""

    first: np.ndarray  # int64[strings + 1]
    start: np.ndarray  # int32[tokens]; in its own string, in code points or symbols
    end: np.ndarray  # int32[tokens]
    word: np.ndarray  # uint64[tokens]; its hash, case-folded and decomposed unless it is a symbol among words
    category: np.ndarray  # uint8[tokens]; LETTER, DIGIT, UNSPACED or OTHER
    attributes: np.ndarray  # uint32[tokens, at least ATTRIBUTES]; what it shares with other words
    at: np.ndarray  # int64[tokens]; where it starts in `codes`
    codes: np.ndarray  # uint32; all strings' code points
    base: np.ndarray  # int64[strings + 1]
    symbolic: np.ndarray  # bool[strings]

    def ends_at(self, indexes: np.ndarray) -> np.ndarray:
        """Where each of these tokens ends in `codes`. They must be tokens of texts, not symbols."""
        ends: np.ndarray = self.at[indexes] + (self.end[indexes] - self.start[indexes])
        return ends


def tokenize(
    strings: Sequence[String],
    unit: Unit = "words",
    attributes: bool = True,
    version: int = TOKENIZER_VERSION,
    spare_columns: int = 0,
) -> Tokens:
    """Tokenize a batch, in time and memory linear in its size. `attributes` take half the time.

    `spare_columns` follow the attributes, for the caller to fill.
    """
    codes, lengths, symbols, joined = _code_points(strings)
    scanned = codes
    if version >= 2 and unit == "words" and may_hold_markup(joined):
        scanned, *_ = _code_points([blank_markup(s) if isinstance(s, str) else s for s in strings])
    flags = _BY_CHARACTER if unit == "chars" else 0
    if attributes:
        flags |= _WITH_ATTRIBUTES
    if version >= 2 and not (joined and joined.isascii() and scanned is codes):  # ASCII needs none.
        flags |= _NORMALIZES
    while True:
        status, tokens = _scan(scanned, lengths, symbols, flags, ATTRIBUTES + spare_columns, _traits, _folded)
        if status == _DONE:
            return tokens if scanned is codes else tokens._replace(codes=codes)
        if status == _SURROGATE_IN_SYMBOL:
            raise BadRecord("invalid_text", "a symbol holds a lone surrogate, which is not text")
        _describe(sorted(set(scanned[_traits.take(scanned) == 0].tolist())))


def _code_points(strings: Sequence[String]) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """All of them; how many each string has; its symbols, or -1 for a text; and all texts, joined."""
    if type(strings) is PackedSymbols:
        return strings.codes, strings.lengths, strings.counts, ""
    try:
        texts: Sequence[str] = strings  # type: ignore[assignment]
        joined = "".join(texts)
        symbols = np.full(len(strings), -1, np.int64)
    except TypeError:
        texts = [s if isinstance(s, str) else _SYMBOL_END.join([*s, ""]) for s in strings]
        joined = "".join(texts)
        symbols = np.array([-1 if isinstance(s, str) else len(s) for s in strings], np.int64)
    codes = np.array([joined]).view(np.uint32)[: len(joined)]
    return codes, np.fromiter(map(len, texts), np.int64, len(texts)), symbols, joined


def _describe(codes: list[int]) -> None:
    characters = "".join(map(chr, codes))
    traits = bytearray(map(_plain_traits, map(unicodedata.category, characters)))
    for pattern, trait in _special_traits(max(codes, default=0) <= 0xFF):
        for run in pattern.finditer(characters):
            traits[run.start() : run.end()] = [trait] * len(run[0])
    is_folded = unicodedata.normalize("NFD", characters.casefold()) == characters
    folded = np.array(codes if is_folded else list(map(_fold, characters)), np.uint64)
    folded[[match.start() for match in _INVISIBLES.finditer(characters)]] |= _INVISIBLE
    _folded[codes] = folded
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

    combining = r"[\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}\p{GCB=V}\p{GCB=T}\p{M}]"
    # Python's own tables are those of its version. What they lack is classed as a later Python would.
    patterns = {
        r"\p{L}": LETTER,
        r"[\p{Lu}\p{Lt}]": LETTER | _UPPER,
        r"\p{Nd}": DIGIT,
        r"(?=[\p{L}\p{Nl}])[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Lb=SA}ー]": UNSPACED,
        r"\p{Extended_Pictographic}": OTHER | _PICTOGRAPH,
        r"\p{Regional_Indicator}": _FLAG_HALF,
        combining: _COMBINING,
        r"(?=\p{InCB=Linker})" + combining: _COMBINING | _JOINS_LETTER,
    }
    return [(regex.compile(f"(?:{pattern})+"), trait) for pattern, trait in patterns.items()]


class _Scanner(NamedTuple):
    """How to tokenize."""

    by_character: bool
    with_attributes: bool
    normalizes: bool  # As version 2 does.
    traits: np.ndarray  # `_traits`
    folded: np.ndarray  # `_folded`


@typed_once
@kernel(allocates=True)
def _scan(
    codes: np.ndarray,
    lengths: np.ndarray,
    symbols: np.ndarray,
    flags: int,
    columns: int,
    traits: np.ndarray,
    folded: np.ndarray,
) -> tuple[int, Tokens]:
    """Tokenize what `_code_points` gives, in O(code points). The tokens hold only if the status is _DONE."""
    by_character = flags & _BY_CHARACTER != 0
    with_attributes = flags & _WITH_ATTRIBUTES != 0
    normalizes = flags & _NORMALIZES != 0
    room = len(codes)
    first = zeros(len(lengths) + 1, np.int64)
    base = zeros(len(lengths) + 1, np.int64)
    start = empty(room, np.int32)
    end = empty(room, np.int32)
    word = empty(room, np.uint64)
    category = empty(room, np.uint8)
    attributes = empty((room if with_attributes else 0, columns), np.uint32)
    at = empty(room, np.int64)
    symbolic = symbols >= 0
    tokens = Tokens(first, start, end, word, category, attributes, at, codes, base, symbolic)
    if with_attributes or by_character:
        status = _fill(
            tokens, lengths, symbols, _Scanner(by_character, with_attributes, normalizes, traits, folded)
        )
    else:  # A copy with constant flags, which the compiler folds away, for the detector's bare words.
        status = _fill(tokens, lengths, symbols, _Scanner(False, False, normalizes, traits, folded))
    n = first[-1]
    return status, Tokens(
        first, start[:n], end[:n], word[:n], category[:n], attributes[:n], at[:n], codes, base, symbolic
    )


@kernel(inline=True)
def _fill(tokens: Tokens, lengths: np.ndarray, symbols: np.ndarray, scanner: _Scanner) -> int:
    """Write all tokens, and return a status. Unsigned indexes spare numba's check for negative ones."""
    codes, traits = tokens.codes, scanner.traits
    least_trait = np.uint8(1)
    for code in codes:
        least_trait = min(least_trait, traits[code])
    if least_trait == 0:
        return _UNKNOWN_CODE_POINT

    n = np.uint64(0)  # The next token.
    i = np.uint64(0)  # The next code point.
    for s in range(len(lengths)):
        origin, stop, first = i, i + np.uint64(lengths[s]), n
        while symbols[s] >= 0 and i < stop:
            i = _read_token(tokens, n, i, stop, True, scanner) + _ONE
            tokens.start[n], tokens.end[n] = n - first, n - first + _ONE
            n += _ONE
        space_precedes = True
        while i < stop:
            if not scanner.by_character and traits[codes[i]] == _BLANK:
                i += _ONE
                space_precedes = True
                continue
            j = _read_token(tokens, n, i, stop, False, scanner)
            # Arithmetic on flags from here on: where a space follows can't be predicted, so branches are
            # slow.
            space_follows = (j == stop) | (traits[codes[min(j, stop - _ONE)]] == _BLANK)
            if scanner.with_attributes:
                spaces = space_precedes * SPACE_BEFORE | space_follows * SPACE_AFTER
                tokens.attributes[n, SHAPE] |= spaces
                tokens.attributes[n, OUTLINE] |= spaces
            tokens.start[n], tokens.end[n] = i - origin, j - origin
            n += _ONE
            if scanner.by_character:
                space_precedes = traits[codes[j - _ONE]] == _BLANK
                i = j
            else:
                space_precedes = space_follows
                i = min(j + np.uint64(space_follows), stop)
        tokens.first[s + 1], tokens.base[s + 1] = n, stop
        if symbols[s] >= 0 and np.int64(n - first) != symbols[s]:
            return _SURROGATE_IN_SYMBOL
    return _DONE


@kernel(inline=True)
def _read_token(
    tokens: Tokens, n: np.uint64, i: np.uint64, stop: np.uint64, symbolic: bool, scanner: _Scanner
) -> np.uint64:
    """Describe token `n`, which starts at code point `i`, and return where it ends."""
    codes, j = tokens.codes, i
    trait = first_trait = scanner.traits[codes[i]]
    category = first_trait & _CATEGORY
    run_category = category if category <= DIGIT and not scanner.by_character else -1
    digest = prefix = HASH_MULTIPLIER
    tail = np.uint64(0)  # The last three code points.
    size = capitals = 0
    is_exact = symbolic and not scanner.by_character
    while not (symbolic and codes[j] == SYMBOL_END):
        parts = np.uint64(codes[j]) if is_exact else scanner.folded[codes[j]]
        if scanner.normalizes and not is_exact and codes[j] >= 0x80:
            digest, tail = _absorb_normalized(digest, tail, parts)
            if trait & _CATEGORY != _COMBINING or size == 0:
                size += 1
        else:
            tail = (tail << _CODE_BITS) | (parts & _CODE_MASK)
            digest = absorb(digest, parts & _CODE_MASK)
            parts &= ~_INVISIBLE
            while parts := parts >> _CODE_BITS:
                digest = absorb(digest, parts & _CODE_MASK)
            size += 1
        if size <= 3:
            prefix = digest
        capitals += (trait & _UPPER) // _UPPER
        j += _ONE
        if j == stop:
            break
        if scanner.normalizes and codes[j] >= 0x80 and not symbolic:
            j = _past_invisibles(codes, j, stop, run_category, scanner)
        previous_trait, trait = trait, scanner.traits[codes[j]]
        if symbolic or trait & _CATEGORY == run_category:
            continue
        continues_grapheme = (
            trait & _CATEGORY == _COMBINING
            or (trait & _PICTOGRAPH != 0 and codes[j - _ONE] == _ZERO_WIDTH_JOINER)
            or (previous_trait & _JOINS_LETTER != 0 and trait & _CATEGORY == category)
            or (trait == _FLAG_HALF and category == _FLAG_HALF and j - i == _ONE)
        )
        if not continues_grapheme:
            break

    category = min(category, OTHER)
    tokens.word[n], tokens.at[n], tokens.category[n] = digest, i, category
    if scanner.with_attributes:
        outline = _outline(category, size, capitals, first_trait, codes[i])
        tokens.attributes[n, OUTLINE] = outline
        tokens.attributes[n, SHAPE] = outline | (min(size, 7) if category == LETTER else 0) << LENGTH_SHIFT
        tokens.attributes[n, PREFIX] = prefix >> np.uint64(32)
        tokens.attributes[n, SUFFIX] = ((tail << _ONE >> _ONE) * HASH_MULTIPLIER) >> np.uint64(32)
    return j


@kernel(inline=True)
def _absorb_normalized(digest: np.uint64, tail: np.uint64, parts: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The hash and the tail after one character's folded parts, less those that a change of case can drop.

    Turkish pairs I with ı and İ with i, so all four match. Greek capitals have no accent.
    """
    if parts & _INVISIBLE:
        return digest, tail
    while parts:
        part, previous = np.int64(parts & _CODE_MASK), np.int64(tail & _CODE_MASK)
        parts >>= _CODE_BITS
        if (part == _DOT_ABOVE and previous == _LETTER_I) or (
            part == _ACUTE and _ALPHA <= previous <= _OMEGA
        ):
            continue
        code = np.uint64(_LETTER_I if part == _DOTLESS_I else part)
        digest = absorb(digest, code)
        tail = (tail << _CODE_BITS) | code
    return digest, tail


@kernel(inline=True)
def _past_invisibles(
    codes: np.ndarray, j: np.uint64, stop: np.uint64, run_category: int, scanner: _Scanner
) -> np.uint64:
    """The first code point from `j` on that is no invisible blank, if the run goes on there, and else `j`."""
    after = j
    while (
        after < stop and scanner.folded[codes[after]] & _INVISIBLE and scanner.traits[codes[after]] == _BLANK
    ):
        after += _ONE
    return after if after < stop and scanner.traits[codes[after]] & _CATEGORY == run_category else j


@kernel(inline=True)
def _outline(category: int, size: int, capitals: int, first_trait: int, first_code: int) -> int:
    """A token's category and letter case, whether it is one character, and which sign or how many digits."""
    if capitals == 0:
        case = LOWER_CASE
    elif capitals == size:
        case = UPPER_CASE
    elif capitals == 1 and first_trait & _UPPER:
        case = TITLE_CASE
    else:
        case = MIXED_CASE
    detail = 0
    if category == DIGIT:
        detail = min(size, 12)
    elif category == OTHER and not first_trait & _PICTOGRAPH:
        detail = first_code
    return category | case | (SINGLE_CHARACTER if size == 1 else 0) | detail << _DETAIL_SHIFT
