"""The experiments of Aggarwal and Yu, "On String Classification in Data Streams" (KDD 2007), section 4."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.bench import Bench, scores, take
from benchmarks.data.baskets import STREAMS, Baskets, embedded_strings
from benchmarks.data.records import Records, strings
from benchmarks.measure import cpu_seconds, header, number, percent, row, spread
from benchmarks.peers.nearest import NearestNeighbor
from spanwatch import Model
from spanwatch.labeling import warm_up
from spanwatch.labeling.evaluation import score
from spanwatch.records import TrainingRecord

PUBLISHED = {"mstream1": (36.7, 75.4), "mstream2": (34.6, 73.1)}  # Nearest neighbor, and the paper's model.
ESTIMATORS = {"--paper": True, "default": False}
_MILESTONES = (
    0,
    500,
    1_000,
    2_000,
    4_000,
    8_000,
    15_000,
    25_000,
    50_000,
    *range(100_000, 1_000_001, 100_000),
)
_STORED, _SEARCHED = 18_000, 300  # The nearest neighbor's sample.
_SIZES = (10, 20, 30, 40, 50)
_STRINGS_PER_SIZE = 20_000

Curves = dict[str, list[tuple[float, float]]]


class _Step(NamedTuple):
    overlap: float
    training_seconds: float
    testing_seconds: float


def _split(stream: Iterator[TrainingRecord], count: int) -> tuple[Records, Records]:
    return take(stream, count * 9 // 10), take(stream, count // 10)


def _step(model: Model, train: Records, test: Records) -> _Step:
    """Training includes making the snapshot."""
    training = cpu_seconds(model.learn_batch, train) + cpu_seconds(model.snapshot)
    inputs, found = strings(test), []
    testing = cpu_seconds(lambda: found.extend(model.label_batch(inputs)))
    return _Step(score((record.spans for record in test), found)["mean_overlap"], training, testing)


def paper_streams(bench: Bench) -> None:
    """Table 2 and figures 7, 8 and 10: 1M strings, 9:1, training beside testing."""
    header(
        "Mean overlap in percent, over all the test strings.",
        *(
            "Stream",
            "Symbol maps",
            "Strings",
            "Nearest neighbor",
            "Published",
            "`--paper`",
            "Published",
            "Default",
        ),
    )
    warm_up(training=True)
    accuracy, training, testing = (defaultdict(list) for _ in range(3))
    for name in filter(bench.wants, STREAMS):
        for own_map, length in ((False, _MILESTONES[-1]), (True, 100_000)):
            stream = embedded_strings(*STREAMS[name], own_map=own_map)
            models = {key: Model(paper=paper) for key, paper in ESTIMATORS.items()}
            means = dict.fromkeys(models, 0.0)
            for start, end in pairwise(_MILESTONES[: _MILESTONES.index(length) + 1]):
                train, test = _split(stream, end - start)
                for key, model in models.items():
                    step, curve = _step(model, train, test), f"{name}, {key}"
                    means[key] += step.overlap * (end - start) / length
                    if not own_map:
                        accuracy[curve].append((0.9 * end, 100 * step.overlap))
                    if not own_map and end >= 100_000:
                        training[curve].append((0.9 * end, len(train) / step.training_seconds))
                        testing[curve].append((0.1 * end, len(test) / step.testing_seconds))
            nearest = scores(NearestNeighbor(take(stream, _STORED)), take(stream, _SEARCHED))["mean_overlap"]
            row(
                *(name, "two" if own_map else "one", length, percent(nearest), PUBLISHED[name][0]),
                *(percent(means["--paper"]), PUBLISHED[name][1], percent(means["default"])),
            )
    header("Strings per CPU second over the stream, with one symbol map.", "", "Training", "Testing")
    for curve in training:
        row(curve, *(spread(rate for _, rate in rates[curve]) for rates in (training, testing)))
    _draw(bench, 7, "Accuracy over the stream", "Training strings", "Mean overlap (%)", accuracy)
    _draw(bench, 8, "Training rate over the stream", "Training strings", "Strings per CPU second", training)
    _draw(bench, 10, "Testing rate over the stream", "Test strings", "Strings per CPU second", testing)


def paper_lengths(bench: Bench) -> None:
    """Figures 9 and 11: time by string length, on Mart1 and Mart2."""
    header(
        f"CPU microseconds per string, training / testing, on {_STRINGS_PER_SIZE:,} strings.",
        *("Base string", "Mean length", "`--paper`", "Default"),
    )
    warm_up(training=True)
    training: Curves = defaultdict(list)
    testing: Curves = defaultdict(list)
    for name, pattern_size in (("Mart1", 5), ("Mart2", 4)):
        for size in _SIZES:
            stream = embedded_strings(Baskets(size, pattern_size), Baskets(size / 2, 2))
            train, test = _split(stream, _STRINGS_PER_SIZE)
            length, cells = statistics.fmean(map(len, strings(train))), []
            for key, paper in ESTIMATORS.items():
                step = _step(Model(paper=paper), train, test)
                times = 1e6 * step.training_seconds / len(train), 1e6 * step.testing_seconds / len(test)
                for curves, microseconds in zip((training, testing), times, strict=True):
                    curves[f"{name}, {key}"].append((length, microseconds))
                cells.append(" / ".join(map(number, times)))
            row(f"{name}: T{size}.I{pattern_size}", round(length), *cells)
    _draw(
        bench, 9, "Training time by string length", "Mean symbols in a string", "CPU µs per string", training
    )
    _draw(
        bench, 11, "Testing time by string length", "Mean symbols in a string", "CPU µs per string", testing
    )


def _draw(bench: Bench, figure_number: int, title: str, x: str, y: str, curves: Curves) -> None:
    if not (bench.figures and curves):
        return
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    axes = figure.add_subplot(title=f"Figure {figure_number}: {title}", xlabel=x, ylabel=y)
    for index, (name, points) in enumerate(curves.items()):
        style, color = "--" if "--paper" in name else "-", f"C{index // len(ESTIMATORS)}"
        axes.plot(*zip(*points, strict=True), style, color=color, label=name)
        if figure_number == 7 and style == "-":
            stream = name.partition(",")[0]
            axes.axhline(PUBLISHED[stream][1], color=color, linestyle=":", label=f"{stream}, published")
    if figure_number == 7:
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.set_ylim(bottom=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", ncols=2)
    bench.figures.mkdir(parents=True, exist_ok=True)
    figure.savefig(bench.figures / f"paper-{figure_number}.png", dpi=90)
