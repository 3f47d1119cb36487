"""Accuracy beside CRFsuite's."""

import random
from collections import defaultdict

import numpy as np

from benchmarks.bench import Bench, scores, trained
from benchmarks.data.dna import Genome
from benchmarks.data.records import LabeledSet, strings, template
from benchmarks.measure import header, percent, row
from benchmarks.peers import crf
from spanwatch.labeling.evaluation import score, span_tuples

_FEW = (20, 100, 500)
_DRAWS = 3
_LINES_PER_TEMPLATE = 20
_BINS = 10


def accuracy(bench: Bench) -> None:
    """Every set beside CRFsuite."""
    header(
        "Accuracy on the test part, in percent.",
        *("Set", "Measure", "spanwatch", "Batch CRF", "Difference", "One-pass perceptron", "`--paper`"),
    )
    text_rows = []
    for data in bench.sets:
        perceptron = crf.train(data.train, crf.scheme_for(data), crf.PERCEPTRON, bench.scratch / "perceptron")
        labelers = trained(data), bench.batch_crf(data), perceptron, trained(data, paper=True)
        figures = [scores(labeler, data.test)[data.measure] for labeler in labelers]
        _compare(data.name, "F1" if data.is_text else "overlap", *figures)
        text_rows += [figures] * data.is_text
    if text_rows:
        _compare("Mean of the text sets", "F1", *np.mean(text_rows, axis=0))


def _compare(name: str, detail: str, ours: float, theirs: float, *others: float) -> None:
    row(name, detail, percent(ours), percent(theirs), f"{100 * (ours - theirs):+.1f}", *map(percent, others))


def few_examples(bench: Bench) -> None:
    """After 20, 100 and 500 examples."""
    header(
        f"F1 of spanwatch / the batch CRF after a few examples: the mean of {_DRAWS} random draws.",
        *("Set", *(f"{count} examples" for count in _FEW)),
    )
    table = []
    for data in bench.text_sets:
        table.append(
            [np.mean([_after(bench, data, n, seed) for seed in range(_DRAWS)], axis=0) for n in _FEW]
        )
        row(data.name, *(" / ".join(map(percent, pair)) for pair in table[-1]))
    if table:
        row("Mean", *(" / ".join(map(percent, pair)) for pair in np.mean(table, axis=0)))


def _after(bench: Bench, data: LabeledSet, count: int, seed: int) -> list[float]:
    few = data._replace(train=random.Random(seed).sample(data.train, min(count, len(data.train))))
    return _both(bench, few, crf.scheme_for(data))


def _both(bench: Bench, data: LabeledSet, scheme: crf.Scheme) -> list[float]:
    labelers = trained(data), crf.batch_trained(data.train, scheme, bench.cache)
    return [scores(labeler, data.test)["f1"] for labeler in labelers]


def new_templates(bench: Bench) -> None:
    """Log lines whose templates training never saw, from the set named `logs`."""
    header(
        f"F1 on an unseen third of the templates, with at most {_LINES_PER_TEMPLATE} lines of each.",
        *("Fold", "Templates", "spanwatch", "Batch CRF", "Difference"),
    )
    for data in (data for data in bench.sets if data.name == "logs"):
        records, lines = [*data.train, *data.test], defaultdict(list)
        for record in records:
            lines[template(record)].append(record)
        shuffled, folds = random.Random(0).sample(sorted(lines), len(lines)), []
        for fold in range(3):
            unseen = set(shuffled[fold::3])
            train = [record for record in records if template(record) not in unseen]
            test = [record for key in sorted(unseen) for record in lines[key][:_LINES_PER_TEMPLATE]]
            folds.append(_both(bench, LabeledSet(data.name, train, test), crf.scheme_for(data)))
            _compare(str(fold + 1), f"{len(unseen):,}", *folds[-1])
        _compare("Mean", "", *np.mean(folds, axis=0))


def calibration(bench: Bench) -> None:
    """How far `--confidence` is from the share of spans that are exactly right."""
    header(
        f"Expected calibration error of the spans found, over {_BINS} equal bins.",
        *("Set", "Error", "Mean confidence", "Right", "Spans at 0.9 or more", "Right among those"),
    )
    for data in bench.sets:
        found = trained(data).label_batch(strings(data.test), confidence=True)
        judged = [
            (span.confidence, (span.start, span.end, span.label) in span_tuples(record.spans))
            for record, spans in zip(data.test, found, strict=True)
            for span in spans
        ]
        confidence, right = np.array(judged, float).T
        bins, sure = np.minimum(confidence * _BINS, _BINS - 1).astype(int), confidence >= 0.9
        error = np.abs(np.bincount(bins, confidence - right)).sum() / len(judged)
        row(
            *(data.name, f"{error:.3f}", f"{confidence.mean():.3f}", f"{right.mean():.3f}"),
            *(f"{sure.mean():.0%}", f"{right[sure].mean():.3f}" if sure.any() else "–"),
        )


def dna(bench: Bench) -> None:
    """Generated DNA, in records of 100,000 letters."""
    header(
        "Overlap on 5 records of 100,000 letters, after 3 and after 20 of them.",
        *("Letters of context", "After 3", "After 20", "`--paper`, after 20", "Viterbi on the true chains"),
    )
    for context in (0, 1, 2, 3, 4, 5):
        genome = Genome(context)
        records = [genome.record(100_000) for _ in range(25)]
        data = LabeledSet("dna", records[5:], records[:5])
        models = trained(data._replace(train=data.train[:3])), trained(data), trained(data, paper=True)
        best = score((r.spans for r in data.test), (genome.likeliest_genes(str(r.string)) for r in data.test))
        row(context, *(percent(s["overlap"]) for s in [*(scores(m, data.test) for m in models), best]))
