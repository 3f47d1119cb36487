"""What a generation has learned, put so that a person can read it or a test can compare it."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import xxhash

from spanwatch.labeling.counts.table import TEMPLATE_MASK, Packed, pack, slots_by_key
from spanwatch.labeling.features.feature_templates import STATES
from spanwatch.labeling.structure.graph import NESTINGS
from spanwatch.labeling.structure.topology import OUTSIDE, POSITIONS
from spanwatch.labeling.training.learner import Generation
from spanwatch.labeling.training.prequential import scores

_SHOWN = 8


def running_scores(generation: Generation) -> dict[str, Any]:
    tallies = generation.running.tallies
    counted = {label: tallies[generation.catalog.labels[label]] for label in generation.span_counts()}
    labels = {label: scores(*own.tolist()) for label, own in counted.items() if own.any()}
    return {**scores(*tallies.sum(0).tolist()), "labels": labels}


def label_details(generation: Generation) -> dict[str, dict[str, Any]]:
    """By label: the tokens in its unbroken stretches, its typical words, and the labels that open next."""
    kinds, labels, topology = generation.catalog.kinds, list(generation.catalog.labels), generation.topology()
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
    words = _typical_words(generation)
    details = {}
    for label in generation.span_counts():
        number = generation.catalog.labels[label]
        mean, mean_square = sums[number, 1:] / max(sums[number, 0], 1)
        details[label] = {
            "mean_length": round(float(mean), 2),
            "length_deviation": round(float(max(mean_square - mean**2, 0) ** 0.5), 2),
            "words": words[OUTSIDE + 1 + number],
            "followed_by": dict(following[number].most_common(_SHOWN)),
        }
    return details


def _rows_of(generation: Generation, templates: list[int]) -> Packed:
    slots = slots_by_key(generation.table)
    return pack(
        generation.table,
        slots[np.isin(generation.table.rows["key"][slots] & TEMPLATE_MASK, templates)],
        False,
    )


def _typical_words(generation: Generation) -> dict[int, list[str]]:
    """By column, the words with the greatest count there times the share of their uses that is there."""
    rows = _rows_of(generation, [generation.contexts.word])
    row, count = (
        np.repeat(np.arange(len(rows.key)), rows.size),
        rows.counts.sum(1) * (rows.column >= NESTINGS),
    )
    typical = count * (count / np.maximum(np.bincount(row, count), 1)[row])
    order = np.argsort(-typical, kind="stable")[: np.count_nonzero(count)]
    words: dict[int, list[str]] = defaultdict(list)
    for key, column in zip(rows.key[row[order]].tolist(), rows.column[order].tolist(), strict=True):
        if len(words[column]) < _SHOWN and key in generation.spellings:
            words[column].append(generation.spellings[key])
    return words


def counts_digest(generation: Generation) -> str:
    """A hash of the counts alone, with labels and kinds by name, so the records' order does not show."""
    labels, topology = list(generation.catalog.labels), generation.topology()
    kinds = [
        repr(([labels[n] for n in stack], opened, labels[closed] if closed >= 0 else None))
        for stack, opened, closed in generation.catalog.kinds
    ] + ["edge"]
    steps = sorted((kinds[source], kinds[target], count) for source, target, count in topology.edges.tolist())
    lengths = sorted((kinds[kind], *rest) for kind, *rest in topology.lengths.tolist())
    digest = xxhash.xxh3_128(
        repr((generation.taught - generation.retracted, generation.span_counts(), steps, lengths)).encode()
    )
    columns = [*map(str, range(OUTSIDE + 1)), *map(repr, labels)]
    for templates, names, width in ((range(STATES), columns, 1), ([STATES], kinds, POSITIONS)):
        rows = _rows_of(generation, list(templates))
        hashes = np.array([xxhash.xxh3_64_intdigest(name.encode()) for name in names], np.uint64)
        name = hashes[rows.column // width] + (rows.column % width).astype(np.uint64)
        used, key = rows.counts.any(1), np.repeat(rows.key, rows.size)
        cells = np.column_stack([key, name, rows.counts.astype(np.uint64)])[used]
        digest.update(cells[np.lexsort((name[used], key[used]))].tobytes())
    return digest.hexdigest()
