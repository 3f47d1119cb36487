"""What a snapshot found in a batch, as data. Encoding it is a separate step."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise, repeat
from operator import sub

import numpy as np

from spanwatch.labeling.decoding.backtrace import LABEL
from spanwatch.labeling.inference.label_batch import PredictedSpans
from spanwatch.records import Span, String


class Prediction:
    """The spans of a batch of strings. They stay in arrays until `spans` makes objects of them."""

    def __init__(
        self,
        strings: Sequence[String],
        arrays: PredictedSpans,
        labels: Sequence[str],
        tokens: int,
        values: Sequence[str | None] = (),
    ) -> None:
        self.strings = strings
        self.arrays = arrays
        self.labels = labels  # What the arrays' label numbers stand for.
        self.tokens = tokens
        self.values = values  # Each span's canonical value, or empty if the model has no word lists.
        self.unseen_tokens = arrays.unseen_tokens

    def spans(self, start: int = 0, stop: int | None = None) -> list[list[Span]]:
        """The spans of each of `strings[start:stop]`, by start and outermost first."""
        arrays, strings = self.arrays, self.strings[start:stop]
        first = arrays.first[start : start + len(strings) + 1].tolist() or [0]
        own = slice(first[0], first[-1])
        # Built a column at a time, so that most loops run in C.
        starts, ends, numbers = arrays.spans[own].T.tolist()
        owners = chain.from_iterable(map(repeat, strings, map(sub, first[1:], first)))
        pieces = [owner[a:b] for owner, a, b in zip(owners, starts, ends, strict=True)]
        texts: Iterable = pieces
        symbols: Iterable = repeat(None)
        if not all(map(isinstance, strings, repeat(str))):
            texts = [piece if isinstance(piece, str) else None for piece in pieces]
            symbols = [None if isinstance(piece, str) else list(piece) for piece in pieces]
        confidence: Iterable = repeat(None)
        if len(arrays.confidence):
            confidence = arrays.confidence[own].astype(np.float64).round(4).tolist()
        values = self.values[own] if self.values else repeat(None)
        spans = list(
            map(Span, starts, ends, map(self.labels.__getitem__, numbers), texts, symbols, confidence, values)
        )
        return [spans[a - own.start : b - own.start] for a, b in pairwise(first)]

    @property
    def lowest_confidence(self) -> np.ndarray:
        """For each string, the least of its spans' confidences and the probability that it has no other span.

        It needs a prediction with confidence.
        """
        arrays = self.arrays
        lowest = 1 - arrays.missed.astype(np.float64)
        np.minimum.at(lowest, np.repeat(np.arange(len(lowest)), np.diff(arrays.first)), arrays.confidence)
        return lowest.round(4)

    def span_counts(self) -> dict[str, int]:
        counts = np.bincount(self.arrays.spans[:, LABEL]).tolist()
        return {self.labels[number]: count for number, count in enumerate(counts) if count}
