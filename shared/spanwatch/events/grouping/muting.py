"""Phrases that a user never wants to hear about."""

from collections.abc import Sequence

import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.events.frames.frame import Frame
from spanwatch.events.grouping.memes import Meme, Memes
from spanwatch.text.words import occurrences, split


class Muted:
    def __init__(self, phrases: Sequence[str]) -> None:
        words = split(phrases)
        self._phrases = [words.of(i) for i in range(len(phrases))]
        for text, phrase in zip(phrases, self._phrases, strict=True):
            if not len(phrase):
                raise SpanwatchError(f"can't mute {text!r}: punctuation and links are never part of a phrase")

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def within(self, words: np.ndarray) -> bool:
        """Whether these words hold a muted phrase."""
        return any(
            len(occurrences(words, np.array([0, len(words) + 1]), phrase).texts) for phrase in self._phrases
        )

    def silences(self, memes: Memes, frame: Frame) -> np.ndarray:
        """For each meme, whether a muted phrase explains it.

        It explains a meme that shares a word with it and has much the same documents. So muting "tuesday"
        silences "on Tuesday", but not "crash on Tuesday", which few of that day's documents say.
        """
        holders = [occurrences(frame.words.word, frame.words.first, phrase).texts for phrase in self._phrases]
        muted = [
            (set(p.tolist()), found) for p, found in zip(self._phrases, holders, strict=True) if len(found)
        ]

        def is_muted(meme: Meme) -> bool:
            words = frame.words.word[meme.position : meme.position + meme.length]
            if meme.copies:
                return self.within(words)
            documents = memes.documents_of(meme)
            for phrase, found in muted:
                if meme.stream >= 0:
                    found = found[frame.stream[found] == frame.stream[documents[0]]]
                both = frame.copies[np.intersect1d(found, documents)].sum()
                either = frame.copies[np.union1d(found, documents)].sum()
                if 2 * both >= either and not phrase.isdisjoint(words.tolist()):
                    return True
            return False

        return np.array([is_muted(meme) for meme in memes.each()], bool)
