"""Words as sums of the vectors of their word pieces."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class WordPieces(NamedTuple):
    """Each word's pieces, as rows of a model's embeddings. A word has at least one."""

    first: np.ndarray  # int64[words]; where its pieces start in `ids`
    ids: np.ndarray  # int64[pieces]


def split_words(words: Sequence[str], vocabulary: Mapping[str, int], continuation: str = "##") -> WordPieces:
    """Longest piece first, as WordPiece does. A word that can't be spelled is the vocabulary's piece 0."""
    first: list[int] = []
    ids: list[int] = []
    for word in words:
        first.append(len(ids))
        ids += _split_word(word, vocabulary, continuation)
    return WordPieces(np.array(first), np.array(ids))


def _split_word(word: str, vocabulary: Mapping[str, int], continuation: str) -> list[int]:
    ids, prefix = [], ""
    while word:
        end = len(word)
        while end and prefix + word[:end] not in vocabulary:
            end -= 1
        if not end:
            return [0]
        ids.append(vocabulary[prefix + word[:end]])
        word, prefix = word[end:], continuation
    return ids


def sum_pieces(pieces: WordPieces, vectors: np.ndarray) -> np.ndarray:
    """float32[words, dimensions]."""
    counts = np.diff(pieces.first, append=len(pieces.ids))
    sums = vectors[pieces.ids[pieces.first]]
    for position in range(1, counts.max()):
        longer = np.flatnonzero(counts > position)
        sums[longer] += vectors[pieces.ids[pieces.first[longer] + position]]
    return sums
