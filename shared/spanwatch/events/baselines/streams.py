"""The streams of a history, numbered as they appear."""

import numpy as np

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
