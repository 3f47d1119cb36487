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
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel, typed_once
from spanwatch.text.words import split

# Words or whole texts of one index in one frame: those of the most significant phrases.
_MAX_REMEMBERED = 200
_MAX_DATES_CHECKED = 500
_DATE = Size(math.inf, math.inf)  # No size of a date is news.
_SMALL_PART = 2  # A phrase with a due word is part of that routine if the routine is this many times larger.


class PhraseWords(NamedTuple):
    """The distinct words of some phrases, in order of appearance."""

    word: np.ndarray  # uint64
    position: np.ndarray  # int64; where in the frame it first appeared
    size: np.ndarray  # float64[words * 2]; the largest `Size` of a phrase that holds each
    of_phrase: np.ndarray  # int32[phrases * MAX_PHRASE_WORDS]; the number of each word, then -1s


def unexplained_phrases(found: np.ndarray, frame: Frame, routines: Routines) -> np.ndarray:
    """Those of the SIGNIFICANT phrases that are news. It changes `found`. The routines learn from all."""
    words = _distinct_words(found, frame.words.word)
    usual: dict[int, Size] = {}  # The size of each due word's routine.
    sizes = map(Size._make, words.size.reshape(-1, 2)[:_MAX_REMEMBERED].tolist())
    for number, (word, size) in enumerate(zip(words.word[:_MAX_REMEMBERED].tolist(), sizes, strict=True)):
        if due := routines.observe(word, frame.start, size):
            usual[number] = due
    usual |= dict.fromkeys(_date_words(words, frame), _DATE)
    return _without_explained(found, words, usual) if usual else found


def unexplained_texts(found: np.ndarray, frame: Frame, routines: Routines) -> np.ndarray:
    """The same for whole texts, each of which is a routine of its own or none."""
    is_news = np.ones(len(found), bool)
    documents = frame.words.first.searchsorted(found["position"][:_MAX_REMEMBERED], "right") - 1
    sizes = map(Size, found["count"].tolist(), found["short"].tolist())
    for number, (document, size) in enumerate(zip(documents.tolist(), sizes, strict=False)):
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


def _without_explained(found: np.ndarray, distinct: PhraseWords, due: dict[int, Size]) -> np.ndarray:
    """A phrase is judged by the fewest words that have its count."""
    usual = np.zeros((len(distinct.word) + 1, 2))  # The last is for the word -1, which pads a phrase.
    usual[list(due)] = list(due.values())
    # Each phrase is a column, which numpy reduces faster.
    words, in_frame = distinct.of_phrase.reshape(-1, MAX_PHRASE_WORDS).T.copy(), usual[:, 0]
    is_needed = (words >= 0) & (np.arange(MAX_PHRASE_WORDS)[:, None] < found["shortest"])
    usual_counts = in_frame.take(words)
    is_fresh = is_needed & (usual_counts == 0)
    is_routine = ~is_fresh.any(axis=0)
    largest = np.where(is_needed, usual_counts, 0).max(axis=0)
    is_news = ~is_routine & (_SMALL_PART * found["count"] >= largest)

    # A phrase that is all due words is news if it is far larger than their routine.
    (routine,) = (is_routine & (largest < math.inf)).nonzero()
    if len(routine):
        least = np.where(is_needed[:, routine, None], usual[words[:, routine]], math.inf).min(axis=0)
        sizes = map(Size, found["count"][routine].tolist(), found["short"][routine].tolist())
        for number, size, past in zip(routine.tolist(), sizes, map(Size._make, least.tolist()), strict=True):
            if size.exceeds(past):
                is_news[number] = True
                found["expected"][number] = past.short if found["gradual"][number] else past.frame

    # A word that is news by itself keeps the longer phrases that hold it, which make a better title.
    is_new_word = np.zeros(len(usual), bool)
    is_new_word[words[is_fresh & is_news]] = True
    holds_date = (usual_counts == math.inf).any(axis=0)
    return found.compress(is_news | (is_new_word.take(words).any(axis=0) & ~holds_date))


@typed_once
@kernel(allocates=True)
def _distinct_words(found: np.ndarray, word: np.ndarray) -> PhraseWords:
    """The first MAX_PHRASE_WORDS of each SIGNIFICANT phrase.

    One hash table finds the distinct words, so the time is linear.
    """
    most = min(len(found) * MAX_PHRASE_WORDS, len(word))
    table = zeros(2 * most + 1, np.int32)  # 1 + the number of a word.
    distinct, position, size = empty(most, np.uint64), empty(most, np.int64), zeros(2 * most, np.float64)
    of_phrase, n = empty(len(found) * MAX_PHRASE_WORDS, np.int32), 0
    for number, phrase in enumerate(found):
        for i in range(MAX_PHRASE_WORDS):
            of_phrase[number * MAX_PHRASE_WORDS + i] = -1
            if i < phrase.length:
                own = word[phrase.position + i]
                slot = np.int64(own >> np.uint64(2)) % len(table)
                while table[slot] and distinct[table[slot] - 1] != own:
                    slot = (slot + 1) % len(table)
                if table[slot] == 0:
                    distinct[n], position[n], table[slot] = own, phrase.position + i, n + 1
                    n += 1
                of_phrase[number * MAX_PHRASE_WORDS + i] = known = table[slot] - 1
                size[2 * known] = max(size[2 * known], phrase.count)
                size[2 * known + 1] = max(size[2 * known + 1], phrase.short)
    return PhraseWords(distinct[:n], position[:n], size[: 2 * n], of_phrase)
