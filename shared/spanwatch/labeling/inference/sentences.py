"""A model that was taught single sentences labels a paragraph one sentence at a time.

Whether it was is read from a sample of its training records, so addresses, references and logs, whose
periods end nothing, are never split.
"""

from functools import cache

import msgspec
import numpy as np

from spanwatch.labeling.envelope import Array
from spanwatch.labeling.inference.label_batch import PredictedSpans
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel, typed_once
from spanwatch.text.tokens import (
    CASE_BITS,
    CATEGORY_BITS,
    LENGTH_SHIFT,
    LETTER,
    LOWER_CASE,
    OTHER,
    OUTLINE,
    SHAPE,
    SINGLE_CHARACTER,
    SPACE_BEFORE,
    TITLE_CASE,
    UNSPACED,
    Tokens,
    tokenize,
)

_MIN_ENDINGS = 5  # Records that end as a sentence does.
_MAX_INNER_SHARE = 0.15  # Sentence breaks inside records, for each of those.


class SentenceRule(msgspec.Struct):
    abbreviations: Array  # Rising hashes of the words that a period followed inside a training record.


def learn_sentence_rule(first: np.ndarray, word: np.ndarray, attributes: np.ndarray) -> SentenceRule | None:
    """From those arrays of a sample's `Tokens`. None if its records are not single sentences."""
    endings = int(np.isin(word[first[1:] - 1], _terminators()).sum())
    breaks = _find_breaks(first, word, attributes, _terminators(), np.empty(0, np.uint64))
    if endings < _MIN_ENDINGS or len(breaks) > _MAX_INNER_SHARE * endings:
        return None
    return SentenceRule(Array.of(np.unique(word[breaks - 2])))


class SentenceSplitter:
    def __init__(self, rule: SentenceRule) -> None:
        self._abbreviations = rule.abbreviations.read(np.uint64, -1)

    def split(self, tokens: Tokens) -> Tokens:
        """Tokens whose `first` has a string for each sentence, or the very same if none was split."""
        breaks = _find_breaks(
            tokens.first, tokens.word, tokens.attributes, _terminators(), self._abbreviations
        )
        if not len(breaks):
            return tokens
        return tokens._replace(first=np.sort(np.concatenate([tokens.first, breaks])))


def join_sentences(predicted: PredictedSpans, sentences: Tokens, tokens: Tokens) -> PredictedSpans:
    """The spans of `sentences`, by the strings of `tokens`.

    Their offsets are those of the strings already.
    """
    # Before a string's first sentence come those of earlier strings: one for each, and one for each break.
    breaks_before = sentences.first.searchsorted(tokens.first) - tokens.first.searchsorted(tokens.first)
    first_sentence = np.arange(len(tokens.first)) + breaks_before
    missed = (
        np.maximum.reduceat(predicted.missed, first_sentence[:-1])
        if len(predicted.missed)
        else predicted.missed
    )
    return predicted._replace(first=predicted.first[first_sentence], missed=missed)


@cache
def _terminators() -> np.ndarray:
    return tokenize([". ! ? 。 ！ ？ । ؟"]).word


@typed_once
@kernel(allocates=True)
def _find_breaks(
    first: np.ndarray,
    word: np.ndarray,
    attributes: np.ndarray,
    terminators: np.ndarray,
    abbreviations: np.ndarray,
) -> np.ndarray:
    """int64[]: the tokens that begin a sentence, other than their string's first. Costs O(tokens).

    One follows a terminator and a space, and is no word in lower case. Scripts without spaces need no space.
    A period after an initial, a two-letter title such as "Mr", or one of the `abbreviations` ends nothing.
    """
    breaks = empty(first[-1], np.int64)
    n = 0
    for s in range(len(first) - 1):
        for t in range(first[s] + 2, first[s + 1]):
            if attributes[t - 1, OUTLINE] & CATEGORY_BITS != OTHER or not _is_among(word[t - 1], terminators):
                continue
            before, outline = attributes[t - 2, SHAPE], attributes[t, OUTLINE]
            if not outline & SPACE_BEFORE and outline & CATEGORY_BITS != UNSPACED:
                continue
            if (
                outline & CATEGORY_BITS == OTHER
                or outline & (CATEGORY_BITS | CASE_BITS) == LETTER | LOWER_CASE
            ):
                continue
            is_short_title = before & CASE_BITS == TITLE_CASE and (before >> LENGTH_SHIFT) & 7 == 2
            is_initial = before & CATEGORY_BITS == LETTER and before & SINGLE_CHARACTER != 0
            if not (is_short_title or is_initial or _is_among(word[t - 2], abbreviations)):
                breaks[n] = t
                n += 1
    return breaks[:n]


@kernel(inline=True)
def _is_among(word: np.uint64, words: np.ndarray) -> bool:
    """Whether a few hashes (uint64) hold this one. It scans them all, with no branch."""
    is_found = False
    for other in words:
        is_found |= other == word
    return is_found
