"""Phrases that a user doesn't want to hear about.

A mute silences what the documents that hold its phrase usually say, and any other word that is up because of
them. It lets through what they have never said before, once there are enough of them to tell.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.index import IndexKind, PhraseIndex
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS
from spanwatch.text.words import occurrences, split

_ENOUGH_PAST = 15  # Earlier documents with a muted phrase, to know what such documents usually say.
_MAX_PAST = 500
_SURGE = 1.5  # A muted phrase explains other words only when its share is up by this factor.


def words_to_mute(phrase: str) -> np.ndarray:
    if not len(words := split([phrase]).of(0)):
        raise SpanwatchError(f"can't mute {phrase!r}: punctuation and links are never part of a phrase")
    return words


def holds(words: np.ndarray, phrase: np.ndarray) -> bool:
    return len(occurrences(words, np.array([0, len(words) + 1]), phrase).texts) > 0


class Mutes:
    """Each phrase, and the time at which its mute ends."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._mutes = {phrase: (words_to_mute(phrase), math.inf) for phrase in phrases}

    def add(self, phrase: str, until: float | None) -> None:
        self._mutes[phrase] = words_to_mute(phrase), math.inf if until is None else until

    def remove(self, phrase: str) -> None:
        self._mutes.pop(phrase, None)

    def in_frame(self, start: int, history: History | None) -> "Muted":
        return Muted([MutedPhrase(words, history) for words, until in self._mutes.values() if start < until])


class MutedPhrase:
    """One mute, as of a history's last frame. It scans the history at most once, and only if needed."""

    def __init__(self, words: np.ndarray, history: History | None) -> None:
        self.words, self._history = words, history

    @property
    def history(self) -> History:
        assert self._history
        return self._history

    @cached_property
    def documents(self) -> np.ndarray:
        """All stored documents that hold it."""
        return self.history.find(self.words, range(self.history.frames)).texts

    @cached_property
    def present(self) -> np.ndarray:
        """Those of the last frame, numbered as in it."""
        words = self.history.frame.words
        return occurrences(words.word, words.first, self.words).texts

    @cached_property
    def _window_start(self) -> int:
        return self.history.store.first_of_frame(self.history.window.start)

    @cached_property
    def _past(self) -> np.ndarray:
        """Those from before the last few hours."""
        return self.documents[: self.documents.searchsorted(self._window_start)]

    @cached_property
    def is_surging(self) -> bool:
        """If not, it is like a signature, and its documents are about anything."""
        store, frame = self.history.store, self.history.frame
        past, all_past = store.count_copies(self._past), store.copy_starts.data.item(self._window_start)
        recent = store.count_copies(self.documents) - past
        all_recent = store.copy_starts.used.item(-1) - all_past
        share = max(recent / all_recent, frame.copies[self.present].sum() / frame.copies.sum())
        return bool(share * all_past >= _SURGE * past)

    @cached_property
    def _usual_words(self) -> set[int] | None:
        store, past = self.history.store, self._past[-_MAX_PAST:]
        if store.count_copies(past) < _ENOUGH_PAST:
            return None
        bounds = zip(store.starts.data[past].tolist(), store.starts.data[past + 1].tolist(), strict=True)
        return {word for start, end in bounds for word in self.history.words_at(start, end - start).tolist()}

    def has_new_word(self, position: int, length: int) -> bool:
        """Whether a phrase of the last frame has a word, not a number, that such documents never had."""
        if self._usual_words is None:
            return False
        words, texts = self.history.frame.words, self.history.frame.texts
        text = texts[int(words.first.searchsorted(position, "right")) - 1]
        return any(
            words.word.item(at) not in self._usual_words and text[words.start[at] : words.end[at]].isalpha()
            for at in range(position, position + min(length, 4 * MAX_PHRASE_WORDS))
        )


class Muted:
    """The mutes that are in force in one frame."""

    def __init__(self, phrases: Sequence[MutedPhrase]) -> None:
        self._phrases = phrases

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def within(self, words: np.ndarray) -> bool:
        """Whether these words hold a muted phrase."""
        return any(holds(words, phrase.words) for phrase in self._phrases)

    def within_text(self, text: str) -> bool:
        return bool(self._phrases) and self.within(split([text]).of(0))

    def silences_document(self, document: int) -> bool:
        """Whether one of the last frame's documents holds a muted phrase, and says nothing new beside it."""
        for phrase in self._phrases:
            if document in phrase.present:
                start, end = phrase.history.frame.words.first[document : document + 2].tolist()
                if not phrase.has_new_word(start, end - start - 1):
                    return True
        return False

    def explained(self, documents: np.ndarray, words: np.ndarray) -> np.ndarray:
        """For each of these stored documents, whether a mute explains why it holds these words."""
        is_explained = np.zeros(len(documents), bool)
        for phrase in self._phrases:
            if phrase.is_surging or np.isin(words, phrase.words).any():
                is_explained |= np.isin(documents, phrase.documents)
        return is_explained

    def unmuted(self, found: np.ndarray, index: PhraseIndex) -> np.ndarray:
        """The SIGNIFICANT phrases of an index, less those that owe half their excess to muted documents."""
        for phrase in self._phrases:
            if len(found) and len(phrase.present):
                found = found.compress(~_silenced(found, index, phrase))
        return found


def _silenced(found: np.ndarray, index: PhraseIndex, phrase: MutedPhrase) -> np.ndarray:
    frame, (rows, leaves) = phrase.history.frame, index.counts
    is_muted = np.zeros(len(frame.documents), bool)
    is_muted[phrase.present] = True
    is_whole_texts = index.kind is IndexKind.WHOLE_TEXTS
    if is_whole_texts:
        is_muted = is_muted.repeat(frame.copies)
    before = np.concatenate(([0], is_muted[leaves["document"]].cumsum()))
    first, size = rows["first"][found["row"]], rows["leaves"][found["row"]]
    muted_share = (before[first + size] - before[first]) / size
    is_silenced = 2 * muted_share >= np.maximum(1 - found["expected"] / found["observed"], 1e-9)
    for number in np.flatnonzero(is_silenced).tolist():
        position, length = found[["position", "length"]].item(number)
        is_about_it = phrase.is_surging or np.isin(frame.words.word[position:][:length], phrase.words).any()
        is_silenced[number] = is_about_it and not phrase.has_new_word(position, length)
    return is_silenced
