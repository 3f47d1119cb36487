"""The pages of `label` and `evaluate`. Each keeps a bounded sample, however long the input is."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from spanwatch.formats import FileBatch
from spanwatch.labeling.evaluation import span_tuples
from spanwatch.labeling.inference.prediction import Prediction
from spanwatch.nesting import walk
from spanwatch.records import Span, SpanTuple, String
from spanwatch.reports.page import render

MAX_EXAMPLES = 300
_MAX_DOUBTFUL = 20
_EXAMPLES_PER_RARE_LABEL = 3
_MAX_STEPS = 20_000  # Pieces of text and span edges on one page.
_SHOWN_CHARACTERS = 1_200
_SHOWN_SYMBOLS = 150
_SHOWN_SPANS = 100
_SAMPLED_RECORDS = 10_000
_SAMPLED_SPANS = 100_000

Steps = list[tuple[str, Any, str]]


class _Example(NamedTuple):
    where: str
    labels: list[str]
    found: Steps
    truth: Steps


class LabelPage:
    def __init__(self, subtitle: str) -> None:
        self._subtitle = subtitle
        self._records = self._sampled = self._sampled_spans = self._tokens = self._unseen = self._steps = 0
        self._counts: Counter[str] = Counter()
        self._values: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._examples: list[_Example] = []
        self._doubtful: list[tuple[float, int, _Example]] = []  # A heap, the surest on top.

    def add(self, batch: FileBatch, labeled: Prediction, with_confidence: bool) -> None:
        """Takes a batch and what a snapshot predicted for it."""
        self._counts.update(labeled.span_counts())
        self._tokens += labeled.tokens
        self._unseen += labeled.unseen_tokens
        if self._is_sampling():
            self._sample(batch, labeled)
        if with_confidence:
            self._keep_doubtful(batch, labeled)
        self._records += len(batch.records)

    def html(self) -> str:
        return render(
            "labels.html",
            subtitle=self._subtitle,
            records=self._records,
            sampled=self._sampled,
            counts=self._counts,
            values=self._values,
            unseen=self._unseen / max(self._tokens, 1),
            colors=_colors(label for label, _ in self._counts.most_common()),
            examples=self._examples,
            doubtful=[example for *_, example in sorted(self._doubtful, reverse=True)],
        )

    def _is_sampling(self) -> bool:
        return self._sampled < _SAMPLED_RECORDS and self._sampled_spans < _SAMPLED_SPANS

    def _sample(self, batch: FileBatch, labeled: Prediction) -> None:
        for index, record in enumerate(batch.records):
            if not self._is_sampling():
                return
            [spans] = labeled.spans(index, index + 1)
            self._sampled += 1
            self._sampled_spans += len(spans)
            for span in spans:
                self._values[span.label][_value(record.string, span)] += 1
            if len(self._examples) < MAX_EXAMPLES and self._steps < _MAX_STEPS:
                self._examples.append(_labeled_example(batch, index, spans))
                self._steps += len(self._examples[-1].found)

    def _keep_doubtful(self, batch: FileBatch, labeled: Prediction) -> None:
        for index in labeled.lowest_confidence.argsort(kind="stable")[:_MAX_DOUBTFUL].tolist():
            doubt = -float(labeled.lowest_confidence[index])
            if doubt <= -0.99 or (len(self._doubtful) == _MAX_DOUBTFUL and doubt <= self._doubtful[0][0]):
                return
            [spans] = labeled.spans(index, index + 1)
            focus = min(spans, key=lambda span: span.confidence or 0).start if spans else 0
            heapq.heappush(
                self._doubtful, (doubt, -self._records - index, _labeled_example(batch, index, spans, focus))
            )
            if len(self._doubtful) > _MAX_DOUBTFUL:
                heapq.heappop(self._doubtful)


class EvaluationPage:
    def __init__(self, subtitle: str) -> None:
        self._subtitle = subtitle
        self._examples: list[_Example] = []
        self._shown: Counter[str] = Counter()
        self._steps = 0

    def add_error(self, batch: FileBatch, index: int, found: list[Span]) -> None:
        """Takes a record that was not all right. Once the page is full, only rare labels' errors get in."""
        if len(self._examples) >= 2 * MAX_EXAMPLES or self._steps >= 2 * _MAX_STEPS:
            return
        record = batch.records[index]
        want, got = span_tuples(record.spans), span_tuples(found)
        labels = sorted({label for _, _, label in want ^ got})
        is_full = len(self._examples) >= MAX_EXAMPLES or self._steps >= _MAX_STEPS
        if is_full and all(self._shown[label] >= _EXAMPLES_PER_RARE_LABEL for label in labels):
            return
        start, end = _stretch(record.string, [*record.spans, *found], focus=min(want ^ got)[0])
        example = _Example(
            _where(batch, index),
            labels,
            _steps(record.string, found, start, end, want, "wrong"),
            _steps(record.string, [Span(*mark) for mark in sorted(want)], start, end, got, "missed"),
        )
        self._examples.append(example)
        self._shown.update(labels)
        self._steps += len(example.found) + len(example.truth)

    def html(self, summary: dict[str, Any]) -> str:
        colors = _colors(summary["labels"])
        return render(
            "evaluation.html", subtitle=self._subtitle, score=summary, colors=colors, examples=self._examples
        )


def _labeled_example(batch: FileBatch, index: int, spans: list[Span], focus: int = 0) -> _Example:
    string = batch.records[index].string
    steps = _steps(string, spans, *_stretch(string, spans, focus))
    return _Example(
        _where(batch, index), sorted({part.label for step, part, _ in steps if step == "open"}), steps, []
    )


def _stretch(string: String, spans: list[Span], focus: int) -> tuple[int, int]:
    """The part of a long string that is shown: it holds `focus`, and a bounded number of spans."""
    size = _SHOWN_CHARACTERS if isinstance(string, str) else _SHOWN_SYMBOLS
    if len(string) <= size and len(spans) <= _SHOWN_SPANS:
        return 0, len(string)
    start = max(0, focus - 30)
    starts = heapq.nsmallest(_SHOWN_SPANS + 1, (span.start for span in spans if span.start > focus))
    return start, min([start + size, len(string), *starts[_SHOWN_SPANS:]])


def _steps(
    string: String,
    spans: list[Span],
    start: int,
    end: int,
    other: set[SpanTuple] | None = None,
    differs: str = "",
) -> Steps:
    steps: Steps = [("text", "… ", "")] if start else []
    for step, part in walk(string, spans, start, end):
        if isinstance(part, str):
            steps.append((step, part[: 2 * _SHOWN_CHARACTERS], ""))
        else:
            agreed = other is not None and span_tuples([part]) <= other
            bare = Span(part.start, part.end, part.label, confidence=part.confidence)
            steps.append((step, bare, "agreed" if agreed else differs))
    if end < len(string):
        steps.append(("text", " …", ""))
    return steps


def _value(string: String, span: Span) -> str:
    part = string[span.start : min(span.end, span.start + 41)]
    text = part if isinstance(part, str) else " ".join(part)
    return text if len(text) <= 40 else text[:39] + "…"


def _where(batch: FileBatch, index: int) -> str:
    return f"{os.path.basename(batch.file)}, line {batch.lines[index]:,}"


def _colors(labels: Iterable[str]) -> dict[str, int]:
    return {label: number for number, label in enumerate(labels)}
