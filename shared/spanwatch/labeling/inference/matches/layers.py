"""Laying spans over others so that no two cross. Offsets count from the start of the batch."""

from typing import NamedTuple

import numpy as np

_LABEL_SHIFT = 40  # Above any offset.


class Layer(NamedTuple):
    """Spans as columns."""

    start: np.ndarray  # int64
    end: np.ndarray  # int64
    label: np.ndarray  # int64
    confidence: np.ndarray  # float32

    def take(self, chosen: np.ndarray) -> "Layer":
        return Layer(*(column[chosen] for column in self))


def lay_over(spans: Layer, matches: Layer) -> Layer:
    """All matches, and the spans that neither cross one nor overlap one with their own label.

    Matches are in order and don't overlap. The result is by start and outermost first, as `spans` must be.
    """
    if not len(matches.start):
        return spans
    first, stop = _overlapping(spans.start, spans.end, matches.start, matches.end)
    left, right = matches.take(first.clip(max=len(matches.start) - 1)), matches.take(stop - 1)
    crosses_left = (left.start < spans.start) & (left.end < spans.end)
    crosses_right = (spans.start < right.start) & (spans.end < right.end)
    crosses = (first < stop) & (crosses_left | crosses_right)

    by_label = matches.take(np.argsort(matches.label, kind="stable"))
    first, stop = _overlapping(*_within_label(spans), *_within_label(by_label))
    kept = spans.take(~crosses & (first >= stop))
    joined = Layer(*map(np.concatenate, zip(kept, matches, strict=True)))
    return joined.take(np.lexsort((-joined.end, joined.start)))


def overlaps(spans: Layer, others: Layer) -> np.ndarray:
    """bool[spans]: whether any of the others overlaps each."""
    return _count_overlaps(spans.start, spans.end, others.start, others.end) > 0


def count_overlaps(matches: Layer, spans: Layer) -> tuple[np.ndarray, np.ndarray]:
    """For each match, how many spans overlap it with its own label, and how many with another."""
    own = _count_overlaps(*_within_label(matches), *_within_label(spans))
    return own, _count_overlaps(matches.start, matches.end, spans.start, spans.end) - own


def _count_overlaps(start: np.ndarray, end: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    first, stop = _overlapping(start, end, np.sort(starts), np.sort(ends))
    return stop - first


def _overlapping(
    start: np.ndarray, end: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each range, how many of the sorted others end before it starts, and start before it ends."""
    return np.searchsorted(ends, start, "right"), np.searchsorted(starts, end, "left")


def _within_label(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends that are moved apart by label, so that only spans with the same label can overlap."""
    shift = layer.label << _LABEL_SHIFT
    return layer.start + shift, layer.end + shift
