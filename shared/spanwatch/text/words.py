"""Texts as the words that phrases are made of.

Punctuation and links are left out. Letters and digits that touch make one word ("B737"), and so do a
number with separators ("10:30"), initials ("U.S"), a contraction and a name with underscores. A word is
known by a 64-bit hash, so there is no vocabulary.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import DIGIT, OTHER, UNSPACED, tokenize

_PRIME = np.uint64(0x9E3779B97F4A7C15)
_ONE, _TWO = np.uint64(1), np.uint64(2)
CHUNK_CHARACTERS = 1 << 17  # Tokens take far more room than words do, so few are held at once.


class Words(NamedTuple):
    """Text i owns the positions `first[i]:first[i + 1]`: one for each word, then one whose word is 0."""

    word: np.ndarray  # uint64[positions]
    start: np.ndarray  # int32[positions]; code points in its own text
    end: np.ndarray  # int32[positions]
    first: np.ndarray  # int64[texts + 1]
    digest: np.ndarray  # uint64[texts]; of all the words of a text; 0 if it has none

    def select(self, texts: np.ndarray) -> "Words":
        """These texts, given as int64 indexes."""
        starts = self.first[texts]
        sizes = self.first[texts + 1] - starts
        first = np.concatenate(([0], sizes.cumsum()))
        at = np.arange(first[-1]) + (starts - first[:-1]).repeat(sizes)
        return Words(self.word.take(at), self.start.take(at), self.end.take(at), first, self.digest[texts])

    def part(self, low: int, high: int) -> "Words":
        start, end = self.first.item(low), self.first.item(high)
        first, own = self.first[low : high + 1] - start, slice(start, end)
        return Words(self.word[own], self.start[own], self.end[own], first, self.digest[low:high])

    def of(self, text: int) -> np.ndarray:
        return self.word[self.first[text] : self.first[text + 1] - 1]


class Occurrences(NamedTuple):
    texts: np.ndarray  # int64; those that hold a phrase
    positions: np.ndarray  # int64; where it first starts in each


class _Tokens(NamedTuple):
    """The fields of `Tokens` that words are made from."""

    first: np.ndarray
    start: np.ndarray
    end: np.ndarray
    word: np.ndarray
    category: np.ndarray


# The tokens that join others into a word or begin a link, and their indexes in `_special_tokens()`.
_SPECIAL = ". , : / _ ' ’ s www"
_DOT, _COMMA, _COLON, _SLASH, _UNDERSCORE, _APOSTROPHE, _CURLY_APOSTROPHE, _S, _WWW = range(9)


def split(texts: Sequence[str]) -> Words:
    step = max(1, len(texts) * CHUNK_CHARACTERS // (sum(map(len, texts)) + 1))
    if step >= len(texts):
        return _split_chunk(texts)
    parts = [_split_chunk(texts[at : at + step]) for at in range(0, len(texts), step)]
    word, start, end, firsts, digest = zip(*parts, strict=True)
    first = np.cumsum(np.concatenate([[0], *map(np.diff, firsts)]))
    return Words(
        np.concatenate(word), np.concatenate(start), np.concatenate(end), first, np.concatenate(digest)
    )


def _split_chunk(texts: Sequence[str]) -> Words:
    tokens = tokenize(texts, attributes=False)
    needed = _Tokens(tokens.first, tokens.start, tokens.end, tokens.word, tokens.category)
    return _join_tokens(needed, _special_tokens())


@cache
def _special_tokens() -> np.ndarray:
    return tokenize([_SPECIAL]).word


@kernel(inline=True)
def _combine(digest: np.uint64, word: np.uint64) -> np.uint64:
    """The hash of a sequence, one word longer."""
    digest = (digest * _PRIME + word) * _PRIME
    return digest ^ (digest >> np.uint64(31))


@kernel(inline=True)
def _touches_previous(tokens: _Tokens, i: np.uint64, stop: np.uint64) -> bool:
    """Whether there is a token i before `stop`, with no gap before it."""
    return bool(i < stop and tokens.start[i] == tokens.end[i - _ONE])


@kernel(inline=True)
def _starts_link(tokens: _Tokens, i: np.uint64, stop: np.uint64, special: np.ndarray) -> bool:
    """Whether token i is followed by `://`, or is the `www` of `www.`."""
    word, after = tokens.word, i + _ONE
    if after + _ONE >= stop or not _touches_previous(tokens, after, stop):
        return False
    if word[after] == special[_COLON]:
        return bool(after + _TWO < stop and word[after + _ONE] == word[after + _TWO] == special[_SLASH])
    return word[i] == special[_WWW] and word[after] == special[_DOT]


@kernel(inline=True)
def _is_contraction(tokens: _Tokens, i: np.uint64, special: np.ndarray) -> bool:
    """Whether token i is an apostrophe before one or two characters."""
    is_apostrophe = tokens.word[i] == special[_APOSTROPHE] or tokens.word[i] == special[_CURLY_APOSTROPHE]
    return is_apostrophe and tokens.end[i + _ONE] - tokens.start[i + _ONE] <= 2


@kernel(inline=True)
def _is_inner_punctuation(tokens: _Tokens, i: np.uint64, special: np.ndarray) -> bool:
    """Whether token i joins the tokens on either side, as in "user_id", "10:30" and "U.S"."""
    token, before, after = tokens.word[i], i - _ONE, i + _ONE
    in_number = tokens.category[before] == tokens.category[after] == DIGIT
    if token == special[_DOT]:
        shorter = min(tokens.end[before] - tokens.start[before], tokens.end[after] - tokens.start[after])
        return in_number or shorter == 1
    if token == special[_COMMA] or token == special[_COLON]:
        return in_number
    return token == special[_UNDERSCORE]


@kernel(allocates=True)
def _join_tokens(tokens: _Tokens, special: np.ndarray) -> Words:
    """The words of tokenized texts, in one pass. There are never more words than tokens."""
    category, texts = tokens.category, len(tokens.first) - 1
    word = empty(len(category) + texts, np.uint64)
    start, end = empty(len(word), np.int32), empty(len(word), np.int32)
    first, digest = zeros(texts + 1, np.int64), zeros(texts, np.uint64)
    n = np.uint64(0)  # Indexes are unsigned, which spares numba's check for negative ones.
    for text in range(texts):
        i, stop, whole = np.uint64(tokens.first[text]), np.uint64(tokens.first[text + 1]), np.uint64(0)
        while i < stop:
            if category[i] == OTHER:
                i += _ONE
                continue
            j, value = i + _ONE, tokens.word[i]  # The word is the tokens from i up to j.
            if category[i] != UNSPACED and _starts_link(tokens, i, stop, special):
                while _touches_previous(tokens, j, stop) and category[j] != UNSPACED:
                    j += _ONE
                i = j
                continue
            while category[i] != UNSPACED and _touches_previous(tokens, j, stop):
                if category[j] > DIGIT:
                    if not _touches_previous(tokens, j + _ONE, stop) or category[j + _ONE] > DIGIT:
                        break
                    if _is_contraction(tokens, j, special):
                        # "Ecuador's" counts as "Ecuador"; "can't" is its own word.
                        if tokens.word[j + _ONE] != special[_S]:
                            value = _combine(value, tokens.word[j + _ONE])
                        j += _TWO
                        continue
                    if not _is_inner_punctuation(tokens, j, special):
                        break
                value = _combine(value, tokens.word[j])
                j += _ONE
            word[n], start[n], end[n] = value | _ONE, tokens.start[i], tokens.end[j - _ONE]
            whole = _combine(whole, value | _ONE)
            n += _ONE
            i = j
        word[n], start[n], end[n] = 0, 0, 0
        n += _ONE
        first[text + 1], digest[text] = n, whole
    return Words(word[:n], start[:n], end[:n], first, digest)


@kernel(inline=True)
def owner_of(position: int, starts: np.ndarray) -> int:
    """The last of these ascending starts that is at most the position."""
    owner, span = 0, len(starts)
    while span > 1:  # A binary search with no branch to mispredict.
        half = span >> 1
        owner, span = owner + half * (starts[owner + half] <= position), span - half
    return owner


@kernel(inline=True)
def digest_of(word: np.ndarray, start: int, length: int) -> np.uint64:
    """A hash of a phrase; 0 if it is empty."""
    digest = np.uint64(0)
    for position in range(start, start + length):
        digest = _combine(digest, word[position])
    return digest


@kernel(allocates=True)
def occurrences(word: np.ndarray, first: np.ndarray, phrase: np.ndarray) -> Occurrences:
    """The texts that hold a non-empty phrase, and the first position of it in each, in one linear scan.

    `first` may be any run of `Words.first`; texts are numbered from the start of that run.
    """
    texts, positions = empty(len(first), np.int64), empty(len(first), np.int64)
    fallback = empty(len(phrase) + 1, np.int64)  # Knuth, Morris and Pratt's, for repetitive texts.
    fallback[0] = -1
    for i in range(len(phrase)):
        matched = fallback[i]
        while matched >= 0 and phrase[matched] != phrase[i]:
            matched = fallback[matched]
        fallback[i + 1] = matched + 1
    n = text = matched = 0
    position, end = first[0], first[-1] - 1
    while position < end:
        if matched == 0:  # Nearly all the time goes here. An unsigned index needs no test for its sign.
            while position < end - 1 and word[np.uint64(position)] != phrase[0]:
                position += 1
        while matched >= 0 and phrase[matched] != word[position]:
            matched = fallback[matched]
        matched, position = matched + 1, position + 1
        if matched == len(phrase):
            while first[text + 1] <= position:
                text += 1
            texts[n], positions[n] = text, position - matched
            n, matched, position = n + 1, 0, first[text + 1]
    return Occurrences(texts[:n], positions[:n])
