"""The paper's baseline: mark the substring that is nearest, by edit distance, to any span in training."""

import statistics
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from benchmarks.data.records import Records
from spanwatch.records import Span, String


class NearestNeighbor:
    """For strings with one span each. It tries lengths within a standard deviation of the spans' mean."""

    def __init__(self, records: Records) -> None:
        self._letters: dict[str, str] = {}
        self._label = records[0].spans[0].label
        self._stored = [self._spelled(r.string[span.start : span.end]) for r in records for span in r.spans]
        lengths = list(map(len, self._stored))
        mean, deviation = statistics.fmean(lengths), statistics.pstdev(lengths)
        self._lengths = range(round(mean + deviation), max(1, round(mean - deviation)) - 1, -1)

    def label(self, string: String) -> list[Span]:
        """Ties go to the longest."""
        text = self._spelled(string)
        places = [(at, at + length) for length in self._lengths for at in range(len(text) - length + 1)]
        if not places:
            return []
        distances = cdist(
            [text[start:end] for start, end in places], self._stored, scorer=Levenshtein.distance
        )
        start, end = places[distances.min(axis=1).argmin()]
        return [Span(start, end, self._label)]

    def label_batch(self, strings: Sequence[String]) -> list[list[Span]]:
        return list(map(self.label, strings))

    def _spelled(self, symbols: String) -> str:
        return "".join(self._letters.setdefault(symbol, chr(len(self._letters))) for symbol in symbols)
