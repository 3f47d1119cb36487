"""Scoring snapshots on the sampled training records, to tell whether a newer one has got worse.

A snapshot knows its training records by heart, and labels them well even when it has become bad at new text.
So some of their words are hidden, to make them look new: those that occur once, and a share of the others.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.labeling.inference.snapshot import Snapshot
from spanwatch.labeling.structure.segments import Kind
from spanwatch.labeling.training.reservoir import sampled_records
from spanwatch.labeling.training.state import LearnerState
from spanwatch.text.tokens import PREFIX, SUFFIX, Tokens

_MAX_TOKENS = 15_000
_HIDDEN_SHARE = 0.3

_Span = tuple[int, int, str]  # In tokens, counted from the sample's first.


class SampleScore(NamedTuple):
    f1: float
    spans: np.ndarray  # int64[records]; gold and predicted spans, together
    right: np.ndarray  # int64[records]


class Sample:
    """Some of the records that a learner has sampled, to score snapshots on. It holds copies."""

    def __init__(self, state: LearnerState, before: int) -> None:
        """Of those among the model's first `before` records."""
        reservoir = state.reservoir
        sampled = sampled_records(reservoir)
        lengths = np.diff(reservoir.first_token[: len(sampled) + 1])
        eligible = np.flatnonzero(state.first_record + sampled["number"] < before)
        self.share = len(eligible) / max(len(sampled), 1)
        """How much of what the learner holds came before."""

        drawn = eligible[np.argsort(sampled["priority"][eligible])]
        drawn = drawn[np.cumsum(lengths[drawn]) <= _MAX_TOKENS]
        first = np.r_[0, np.cumsum(lengths[drawn])]
        source = np.repeat(reservoir.first_token[drawn] - first[:-1], lengths[drawn]) + np.arange(first[-1])
        position = np.arange(first[-1], dtype=np.int32)
        self._tokens = Tokens(
            first=first,
            start=position,
            end=position + 1,
            word=reservoir.word[source],
            category=np.empty(0, np.uint8),
            attributes=reservoir.attributes[source],
            at=np.empty(0, np.int64),
            codes=np.empty(0, np.uint32),
            base=np.empty(0, np.int64),
            symbolic=np.empty(0, np.bool_),
        )
        if state.extractor.unit == "words":
            _hide_words(self._tokens)
        segments, labels = reservoir.segments, list(state.catalog.labels)
        self._gold = []
        for r, origin in zip(drawn.tolist(), first.tolist(), strict=False):
            own = slice(segments.first[r], segments.first[r + 1])
            kinds = [state.catalog.kinds[number] for number in segments.kind[own].tolist()]
            self._gold.append(set(_spans(kinds, segments.length[own].tolist(), origin, labels)))

    def __len__(self) -> int:
        return len(self._gold)

    def score(self, snapshot: Snapshot, labels: Collection[str] | None = None) -> SampleScore:
        """Of the spans with these labels, or of all. The snapshot must read tokens as the learner does."""
        predicted = snapshot.label_tokens(self._tokens, confidence=False)
        found = [(start, end, snapshot.labels[label]) for start, end, label in predicted.spans.tolist()]
        first, spans, right = predicted.first.tolist(), [], []
        for gold, start, stop in zip(self._gold, first, first[1:], strict=False):
            own = {span for span in found[start:stop] if labels is None or span[2] in labels}
            spans.append(len(gold) + len(own))
            right.append(len(gold & own))
        return SampleScore(
            2 * sum(right) / sum(spans) if any(spans) else 1.0, np.array(spans), np.array(right)
        )


def is_clearly_worse(new: SampleScore, old: SampleScore, tolerance: float) -> bool:
    """Whether F1 has fallen by more than `tolerance`, and on more records than chance would explain.

    The second is a sign test, at three standard deviations, of each record's number of mistakes.
    """
    change = (new.spans - 2 * new.right) - (old.spans - 2 * old.right)
    worse, better = int((change > 0).sum()), int((change < 0).sum())
    return old.f1 - new.f1 > tolerance and worse - better > 3 * (worse + better) ** 0.5


def _hide_words(tokens: Tokens) -> None:
    _, word, counts = np.unique(tokens.word, return_inverse=True, return_counts=True)
    is_rare = counts[word] == 1
    tokens.attributes[is_rare, PREFIX] = tokens.attributes[is_rare, SUFFIX] = 0
    tokens.word[is_rare | (np.random.default_rng(0).random(len(word)) < _HIDDEN_SHARE)] = 0


def _spans(kinds: Sequence[Kind], lengths: Sequence[int], at: int, labels: Sequence[str]) -> Iterator[_Span]:
    """The spans that one record's segments were cut from."""
    open_spans: list[tuple[int, int]] = []  # The start and label of each.
    for kind, length in zip(kinds, lengths, strict=True):
        kept = len(kind.stack) - kind.opened
        yield from ((start, at, labels[label]) for start, label in open_spans[kept:])
        open_spans[kept:] = [(at, label) for label in kind.stack[kept:]]
        at += length
    yield from ((start, at, labels[label]) for start, label in open_spans)
