"""How well found spans agree with true ones.

Precision, recall and F1 count spans whose start, end and label are all right. Overlap is the accuracy of
Aggarwal and Yu: the (position, label) pairs that both cover, over those that either covers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from spanwatch.records import Span, SpanTuple, plain_label


def precision_recall_f1(true: float, found: float, right: float) -> dict[str, float]:
    """From numbers of spans. One with nothing to measure is 0."""
    return {
        "precision": right / found if found else 0.0,
        "recall": right / true if true else 0.0,
        "f1": 2 * right / (true + found) if true + found else 0.0,
    }


@dataclass(slots=True)
class Tally:
    true: int = 0
    found: int = 0
    right: int = 0
    both: int = 0  # Positions.
    either: int = 0

    def measures(self) -> dict[str, Any]:
        """Fractions. One with nothing to measure is 0."""
        return {
            **precision_recall_f1(self.true, self.found, self.right),
            "overlap": self.both / max(self.either, 1),
            "true_spans": self.true,
            "found_spans": self.found,
        }


class Score:
    """Takes records one at a time, in memory that depends on the number of labels alone."""

    def __init__(self) -> None:
        self.records = 0
        self.perfect_records = 0
        self.labels: defaultdict[str, Tally] = defaultdict(Tally)
        self.confusions: Counter[tuple[str, str]] = Counter()
        """(true label, found label) for spans that have the right edges and the wrong label."""
        self._overlap_sum = 0.0

    def add(self, truth: Iterable[Span], found: Iterable[Span]) -> bool:
        """Scores one record, and says whether all of it was right."""
        want, got = span_tuples(truth), span_tuples(found)
        perfect = want == got
        for _, _, label in want:
            self.labels[label].true += 1
        for start, end, label in got:
            tally = self.labels[label]
            tally.found += 1
            tally.right += (start, end, label) in want
        self._overlap_sum += self._add_overlap(want, got, perfect)
        if not perfect:
            spurious = {(start, end): label for start, end, label in sorted(got - want)}
            self.confusions.update(
                (label, spurious[a, b]) for a, b, label in want - got if (a, b) in spurious
            )
        self.records += 1
        self.perfect_records += perfect
        return perfect

    def summary(self) -> dict[str, Any]:
        """`overlap` pools all positions; `mean_overlap`, the paper's figure, is a mean of records."""
        tallies = self.labels.values()
        total = Tally(*(sum(getattr(tally, name) for tally in tallies) for name in Tally.__slots__))
        by_size = sorted(self.labels.items(), key=lambda item: (-item[1].true, item[0]))
        return {
            "records": self.records,
            "perfect_records": self.perfect_records,
            **total.measures(),
            "mean_overlap": self._overlap_sum / max(self.records, 1),
            "labels": {label: tally.measures() for label, tally in by_size},
            "confusions": [
                {"true": true, "found": found, "spans": count}
                for (true, found), count in sorted(
                    self.confusions.items(), key=lambda item: (-item[1], item[0])
                )
            ],
        }

    def _add_overlap(self, want: set[SpanTuple], got: set[SpanTuple], perfect: bool) -> float:
        wanted = _covered(want)
        gotten, union = (wanted, wanted) if perfect else (_covered(got), _covered(want | got))
        all_both = 0
        for label, either in union.items():
            both = wanted.get(label, 0) + gotten.get(label, 0) - either
            tally = self.labels[label]
            tally.both += both
            tally.either += either
            all_both += both
        all_either = sum(union.values())
        return all_both / all_either if all_either else 1.0


def score(truths: Iterable[Iterable[Span]], founds: Iterable[Iterable[Span]]) -> dict[str, Any]:
    """The summary for each record's true spans beside its found ones."""
    total = Score()
    for truth, found in zip(truths, founds, strict=True):
        total.add(truth, found)
    return total.summary()


def span_tuples(spans: Iterable[Span]) -> set[SpanTuple]:
    return {(span.start, span.end, plain_label(span.label)) for span in spans}


def _covered(spans: set[SpanTuple]) -> dict[str, int]:
    """How many positions each label covers. Spans of one label may nest."""
    covered: dict[str, int] = {}
    reach: dict[str, int] = {}
    for start, end, label in sorted(spans):
        start = max(start, reach.get(label, 0))
        if end > start:
            covered[label] = covered.get(label, 0) + end - start
            reach[label] = end
    return covered
