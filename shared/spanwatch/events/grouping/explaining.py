"""Takes out the significant phrases that a date or a routine explains, before they are clustered.

It goes by words. A word is *due* if it is part of a date, or has been in surging phrases at this time of day
or week before. So "backup wrote" is explained, and "backup failed" beside it is not.
"""

import math
from bisect import bisect
from functools import cache
from typing import NamedTuple

import numpy as np

from spanwatch.events.frames.dates import DATE_WORDS, touches_date
from spanwatch.events.frames.frame import Frame
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS
from spanwatch.events.long_term.routines import Routines, Size
from spanwatch.native.jit import kernel, typed_once
from spanwatch.text.words import split

_MAX_REMEMBERED = (
    200  # Words or whole texts of one index in one frame: those of the most significant phrases.
)
_MAX_DATES_CHECKED = 500
_SMALL_PART = 2  # A phrase with a due word is part of that routine if the routine is this many times larger.


class PhraseWords(NamedTuple):
    """The distinct words of some phrases, in order of appearance."""

    word: np.ndarray  # uint64
    position: np.ndarray  # int64; where in the frame it first appeared
    size: np.ndarray  # float64[words, 2]; the largest `Size` of a phrase that holds it
    of_phrase: np.ndarray  # int32[phrases, MAX_PHRASE_WORDS]; the number of each word, then -1s


def unexplained_phrases(found: np.ndarray, sizes: np.ndarray, frame: Frame, routines: Routines) -> np.ndarray:
    """Those of the SIGNIFICANT phrases that are news, given their `Size`s. The routines learn from all."""
    words = _distinct_words(found, sizes, frame.words.word)
    usual = np.zeros((len(words.word), 2))  # The size of each due word's routine.
    remembered = zip(
        words.word[:_MAX_REMEMBERED].tolist(), words.size[:_MAX_REMEMBERED].tolist(), strict=True
    )
    for number, (word, size) in enumerate(remembered):
        if due := routines.observe(word, frame.start, Size(*size)):
            usual[number] = list(due)
    usual[_date_words(words, frame)] = math.inf
    return _without_explained(found, sizes, words.of_phrase, usual) if usual.any() else found


def unexplained_texts(found: np.ndarray, sizes: np.ndarray, frame: Frame, routines: Routines) -> np.ndarray:
    """The same for whole texts, each of which is a routine of its own or none."""
    found, is_news = found.copy(), np.ones(len(found), bool)
    documents = frame.words.first.searchsorted(found["position"][:_MAX_REMEMBERED], "right") - 1
    for number, document in enumerate(documents.tolist()):
        size = Size(*sizes[number].tolist())
        if usual := routines.observe(frame.words.digest.item(document) ^ 1, frame.start, size):
            is_news[number] = size.exceeds(usual)
            found["expected"][number] = usual.short if found["gradual"][number] else usual.frame
    return found.compress(is_news)


@cache
def _date_word_hashes() -> frozenset[int]:
    return frozenset(split(DATE_WORDS).word.tolist())


def _date_words(words: PhraseWords, frame: Frame) -> list[int]:
    """The numbers of those that are part of a date where they first appear."""
    names, first, texts, dates = _date_word_hashes(), frame.words.first.data, frame.texts, []
    starts, ends, checked = frame.words.start.data, frame.words.end.data, 0
    for number, (word, position) in enumerate(zip(words.word.tolist(), words.position.tolist(), strict=True)):
        text = texts[bisect(first, position) - 1]
        if (word in names or text[starts[position]].isdigit()) and checked < _MAX_DATES_CHECKED:
            checked += 1
            if touches_date(text, starts[position], ends[position]):
                dates.append(number)
    return dates


def _without_explained(
    found: np.ndarray, sizes: np.ndarray, words: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """`words` is `PhraseWords.of_phrase`. A phrase is judged by the fewest words that have its count."""
    usual = np.vstack((usual, [0, 0]))  # For the word -1, which pads a phrase.
    is_needed = (words >= 0) & (np.arange(MAX_PHRASE_WORDS) < found["shortest"][:, None])
    is_due = is_needed & (usual[words, 0] > 0)
    is_routine = (is_due == is_needed).all(axis=1)
    largest = np.where(is_due, usual[words, 0], 0).max(axis=1)
    is_news = ~is_routine & (_SMALL_PART * sizes[:, 0] >= largest)

    # A phrase that is all due words is news if it is far larger than their routine.
    found = found.copy()
    routine = np.where(is_due[:, :, None], usual[words], math.inf).min(axis=1)
    for number in np.flatnonzero(is_routine & (sizes > routine).any(axis=1) & (largest < math.inf)).tolist():
        if Size(*sizes[number]).exceeds(Size(*routine[number])):
            is_news[number] = True
            found["expected"][number] = routine[number, int(found["gradual"][number])]

    # A word that is news by itself keeps the longer phrases that hold it, which make a better title.
    is_new_word = np.zeros(len(usual), bool)
    is_new_word[words[is_news][(is_needed & ~is_due)[is_news]]] = True
    holds_date = (usual[words, 0] == math.inf).any(axis=1)
    return found.compress(is_news | (is_new_word[words].any(axis=1) & ~holds_date))


@typed_once
@kernel(allocates=True)
def _distinct_words(found: np.ndarray, sizes: np.ndarray, word: np.ndarray) -> PhraseWords:
    """The first MAX_PHRASE_WORDS of each SIGNIFICANT phrase. `sizes` is float64[phrases, 2].

    One hash table finds the distinct words, so the time is linear.
    """
    most = min(len(found) * MAX_PHRASE_WORDS, len(word))
    table = np.zeros(2 * most + 1, np.int32)  # 1 + the number of a word.
    distinct, position, size = np.empty(most, np.uint64), np.empty(most, np.int64), np.zeros((most, 2))
    of_phrase, n = np.empty((len(found), MAX_PHRASE_WORDS), np.int32), 0
    for number, phrase in enumerate(found):
        for i in range(MAX_PHRASE_WORDS):
            of_phrase[number, i] = -1
            if i < phrase.length:
                own = word[phrase.position + i]
                slot = np.int64(own >> np.uint64(2)) % len(table)
                while table[slot] and distinct[table[slot] - 1] != own:
                    slot = (slot + 1) % len(table)
                if table[slot] == 0:
                    distinct[n], position[n], table[slot] = own, phrase.position + i, n + 1
                    n += 1
                of_phrase[number, i] = known = table[slot] - 1
                for column in range(2):
                    size[known, column] = max(size[known, column], sizes[number, column])
    return PhraseWords(distinct[:n], position[:n], size[:n], of_phrase)
