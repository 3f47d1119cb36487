"""Texts as the words that phrases are made of.

Punctuation and links are left out. Letters and digits that touch make one word ("B737"), and so do a
number with separators ("10:30"), initials ("U.S"), a contraction and a name with underscores. A word is
known by a 64-bit hash, so there is no vocabulary.
"""

from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np

from spanwatch.native.jit import kernel
from spanwatch.text.tokens import DIGIT, OTHER, UNSPACED, tokenize

_PRIME = np.uint64(0x9E3779B97F4A7C15)
_ONE, _TWO = np.uint64(1), np.uint64(2)
CHUNK_CHARACTERS = 1 << 17  # Tokens take far more room than words do, so few are held at once.


class Words(msgspec.Struct):
    """Text i owns the positions `first[i]:first[i + 1]`: one for each word, then one whose word is 0."""

    word: np.ndarray  # uint64[positions]
    start: np.ndarray  # int32[positions]; code points in its own text
    end: np.ndarray  # int32[positions]
    first: np.ndarray  # int64[texts + 1]
    digest: np.ndarray  # uint64[texts]; of all the words of a text; 0 if it has none

    def select(self, texts: np.ndarray) -> "Words":
        return Words(*_gather(self.word, self.start, self.end, self.first, self.digest, texts))

    def part(self, low: int, high: int) -> "Words":
        start, end = self.first.item(low), self.first.item(high)
        first, own = self.first[low : high + 1] - start, slice(start, end)
        return Words(self.word[own], self.start[own], self.end[own], first, self.digest[low:high])

    def of(self, text: int) -> np.ndarray:
        return self.word[self.first[text] : self.first[text + 1] - 1]


def split(texts: Sequence[str]) -> Words:
    step = max(1, len(texts) * CHUNK_CHARACTERS // (sum(map(len, texts)) + 1))
    if step >= len(texts):
        return _split_chunk(texts)
    parts = [_split_chunk(texts[at : at + step]) for at in range(0, len(texts), step)]
    word, start, end, firsts, digest = zip(*map(msgspec.structs.astuple, parts), strict=True)
    first = np.cumsum(np.concatenate([[0], *map(np.diff, firsts)]))
    return Words(
        np.concatenate(word), np.concatenate(start), np.concatenate(end), first, np.concatenate(digest)
    )


def _split_chunk(texts: Sequence[str]) -> Words:
    tokens = tokenize(texts, facets=False)
    return Words(*_join(tokens.first, tokens.start, tokens.end, tokens.word, tokens.category, _marks()))


@cache
def _marks() -> np.ndarray:
    return tokenize([". , : / _ ' ’ s www"]).word


@kernel(inline=True)
def _combine(digest: np.uint64, word: np.uint64) -> np.uint64:
    digest = (digest * _PRIME + word) * _PRIME
    return digest ^ (digest >> np.uint64(31))


@kernel(allocates=True)
def _join(
    firsts: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    tokens: np.ndarray,
    category: np.ndarray,
    marks: np.ndarray,
) -> tuple:
    """The fields of `Words`, from those of `Tokens`. `marks` is what `_marks` gives."""
    dot, comma, colon, slash, underscore, apostrophe, curly, s, www = marks
    texts = len(firsts) - 1
    word = np.empty(len(tokens) + texts, np.uint64)
    start, end = np.empty(len(word), np.int32), np.empty(len(word), np.int32)
    first, digest = np.zeros(texts + 1, np.int64), np.zeros(texts, np.uint64)
    n = np.uint64(0)  # Indexes are unsigned, which spares numba's check for negative ones.
    for text in range(texts):
        i, stop, whole = np.uint64(firsts[text]), np.uint64(firsts[text + 1]), np.uint64(0)
        while i < stop:
            if category[i] == OTHER:
                i += _ONE
                continue
            j, value = i + _ONE, tokens[i]
            if category[i] != UNSPACED and j + _ONE < stop and starts[j] == ends[i]:
                has_scheme = (
                    tokens[j] == colon and j + _TWO < stop and tokens[j + _ONE] == tokens[j + _TWO] == slash
                )
                if has_scheme or (value == www and tokens[j] == dot):
                    while j < stop and starts[j] == ends[j - _ONE] and category[j] != UNSPACED:
                        j += _ONE
                    i = j
                    continue
            while category[i] != UNSPACED and j < stop and starts[j] == ends[j - _ONE]:
                if category[j] > DIGIT:
                    if j + _ONE == stop or category[j + _ONE] > DIGIT or starts[j + _ONE] != ends[j]:
                        break
                    if (tokens[j] == apostrophe or tokens[j] == curly) and ends[j + _ONE] - starts[
                        j + _ONE
                    ] <= 2:
                        if tokens[j + _ONE] != s:  # "Ecuador's" counts as "Ecuador"; "can't" is its own word.
                            value = _combine(value, tokens[j + _ONE])
                        j += _TWO
                        continue
                    in_number = category[j - _ONE] == category[j + _ONE] == DIGIT
                    by_initial = (
                        min(ends[j - _ONE] - starts[j - _ONE], ends[j + _ONE] - starts[j + _ONE]) == 1
                    )
                    if not (
                        tokens[j] == underscore
                        or (tokens[j] == dot and (in_number or by_initial))
                        or (in_number and (tokens[j] == comma or tokens[j] == colon))
                    ):
                        break
                value = _combine(value, tokens[j])
                j += _ONE
            word[n], start[n], end[n] = value | _ONE, starts[i], ends[j - _ONE]
            whole = _combine(whole, value | _ONE)
            n += _ONE
            i = j
        word[n], start[n], end[n] = 0, 0, 0
        n += _ONE
        first[text + 1], digest[text] = n, whole
    return word[:n], start[:n], end[:n], first, digest


@kernel(allocates=True)
def _gather(
    word: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    first: np.ndarray,
    digest: np.ndarray,
    texts: np.ndarray,
) -> tuple:
    new_first, new_digest = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.uint64)
    for i, text in enumerate(texts):
        new_first[i + 1], new_digest[i] = new_first[i] + first[text + 1] - first[text], digest[text]
    size = new_first[-1]
    new_word, new_start, new_end = (
        np.empty(size, np.uint64),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    n = 0
    for text in texts:
        for position in range(first[text], first[text + 1]):
            new_word[n], new_start[n], new_end[n] = word[position], start[position], end[position]
            n += 1
    return new_word, new_start, new_end, new_first, new_digest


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
def occurrences(word: np.ndarray, first: np.ndarray, phrase: np.ndarray) -> tuple:
    """The texts that hold a non-empty phrase, and the first position of it in each, by a scan.

    `first` may be any run of `Words.first`; texts are numbered from the start of that run.
    """
    texts, positions = np.empty(len(first), np.int64), np.empty(len(first), np.int64)
    fallback = np.empty(len(phrase) + 1, np.int64)  # Knuth, Morris and Pratt's, for repetitive texts.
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
    return texts[:n], positions[:n]
