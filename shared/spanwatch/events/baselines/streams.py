"""The streams of a history, numbered as they appear."""

import numpy as np

from spanwatch.events.frames.frame import Terms
from spanwatch.native.jit import kernel

_TAG = np.uint64(0xD6E8FEB86659FD92)  # Even, and words are odd, so a tagged word is never 0.


class Streams:
    """One tree keeps streams apart if each word is XORed with its stream's tag. The first tag is 0."""

    def __init__(self) -> None:
        self.numbers: dict[str | None, int] = {}
        self.names: list[str | None] = []
        self.tags = np.zeros(0, np.uint64)

    def __len__(self) -> int:
        return len(self.names)

    def add(self, names: list[str | None]) -> np.ndarray:
        """The number of each."""
        numbers = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
        if len(self.numbers) > len(self.names):
            self.names = list(self.numbers)
            self.tags = np.arange(len(self.names), dtype=np.uint64) * _TAG
        return np.array(numbers)

    def tagged(self, terms: Terms) -> Terms:
        if len(self.names) == 1:
            return terms
        return Terms(_tag_words(terms.word, terms.first, self.tags[terms.stream]), terms.first, terms.stream)


@kernel(allocates=True)
def _tag_words(word: np.ndarray, first: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """A copy of `Words.word` with the words of each document XOR its uint64 tag, in linear time."""
    tagged = word.copy()
    for document, tag in enumerate(tags):
        for position in range(first[document], first[document + 1] - 1):
            tagged[position] ^= tag
    return tagged
