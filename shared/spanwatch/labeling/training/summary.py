"""What a learner has learned, put so that a person can read it or a test can compare it."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import xxhash

from spanwatch.labeling.counts.packing import PackedRows, pack
from spanwatch.labeling.counts.table import slots_by_key, templates_of
from spanwatch.labeling.evaluation import precision_recall_f1
from spanwatch.labeling.features.keys import MAX_TEMPLATES, STATES
from spanwatch.labeling.structure.graph import NESTINGS, OUTSIDE
from spanwatch.labeling.structure.topology import POSITIONS
from spanwatch.labeling.training.prequential import GOLD, PREDICTED, RIGHT
from spanwatch.labeling.training.state import LearnerState

_SHOWN = 8


def running_scores(state: LearnerState) -> dict[str, Any]:
    """The prequential precision, recall and F1: overall, and by label."""
    counts = state.stats.span_counts
    by_label = {label: counts[state.catalog.labels[label]] for label in state.span_counts()}
    labels = {label: _rounded_scores(own) for label, own in by_label.items() if own.any()}
    return {**_rounded_scores(counts.sum(0)), "labels": labels}


def _rounded_scores(counts: np.ndarray) -> dict[str, float]:
    scores = precision_recall_f1(*counts[[GOLD, PREDICTED, RIGHT]].tolist())
    return {name: round(value, 4) for name, value in scores.items()}


def label_details(state: LearnerState) -> dict[str, dict[str, Any]]:
    """By label: the tokens in its unbroken stretches, its typical words, and the labels that open next."""
    kinds, labels, topology = state.catalog.kinds, list(state.catalog.labels), state.topology()
    sums = np.zeros((len(labels), 3))
    for kind, _, *moments in topology.lengths.tolist():
        if kinds[kind].stack:
            sums[kinds[kind].stack[-1]] += moments
    following: dict[int, Counter[str]] = defaultdict(Counter)
    for source, target, count in topology.edges.tolist():
        if source >= 0 and target >= 0 and kinds[target].opened:
            stack, kept = kinds[source].stack, len(kinds[target].stack) - kinds[target].opened
            before = stack[kept] if len(stack) > kept else kinds[source].closed
            following[before][labels[kinds[target].stack[kept]]] += count
    words = _typical_words(state)
    details = {}
    for label in state.span_counts():
        number = state.catalog.labels[label]
        mean, mean_square = sums[number, 1:] / max(sums[number, 0], 1)
        details[label] = {
            "mean_length": round(float(mean), 2),
            "length_deviation": round(float(max(mean_square - mean**2, 0) ** 0.5), 2),
            "words": words[OUTSIDE + 1 + number],
            "followed_by": dict(following[number].most_common(_SHOWN)),
        }
    return details


def _rows_of(state: LearnerState, templates: list[int]) -> PackedRows:
    slots = slots_by_key(state.table)
    return pack(state.table, slots[np.isin(templates_of(state.table, slots), templates)])


def _typical_words(state: LearnerState) -> dict[int, list[str]]:
    """By column, the words with the greatest count there times the share of their uses that is there."""
    rows = _rows_of(state, [state.extractor.features.word_template])
    row = np.repeat(np.arange(len(rows.key)), rows.size)
    count = np.where(rows.column >= NESTINGS, rows.counts.sum(1), 0)
    typical = count * (count / np.maximum(np.bincount(row, count), 1)[row])
    order = np.argsort(-typical, kind="stable")[: np.count_nonzero(count)]
    words: dict[int, list[str]] = defaultdict(list)
    for key, column in zip(rows.key[row[order]].tolist(), rows.column[order].tolist(), strict=True):
        if len(words[column]) < _SHOWN and key in state.spellings:
            words[column].append(state.spellings[key])
    return words


def counts_digest(state: LearnerState) -> str:
    """A hash of the counts alone, with labels and kinds by name, so the records' order does not show."""
    labels, topology = list(state.catalog.labels), state.topology()
    kinds = [
        repr(([labels[n] for n in stack], opened, labels[closed] if closed >= 0 else None))
        for stack, opened, closed in state.catalog.kinds
    ] + ["edge"]
    steps = sorted((kinds[source], kinds[target], count) for source, target, count in topology.edges.tolist())
    lengths = sorted((kinds[kind], *rest) for kind, *rest in topology.lengths.tolist())
    digest = xxhash.xxh3_128(repr((state.records, state.span_counts(), steps, lengths)).encode())
    columns = [*map(str, range(OUTSIDE + 1)), *map(repr, labels)]
    for templates, names, width in ((range(MAX_TEMPLATES), columns, 1), ([STATES], kinds, POSITIONS)):
        rows = _rows_of(state, list(templates))
        hashes = np.array([xxhash.xxh3_64_intdigest(name.encode()) for name in names], np.uint64)
        name = hashes[rows.column // width] + (rows.column % width).astype(np.uint64)
        used, key = rows.counts.any(1), np.repeat(rows.key, rows.size)
        cells = np.column_stack([key, name, rows.counts.astype(np.uint64)])[used]
        digest.update(cells[np.lexsort((name[used], key[used]))].tobytes())
    return digest.hexdigest()
