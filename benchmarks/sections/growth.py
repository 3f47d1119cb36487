"""Cost at one size of the input, and at ten times that size."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, orders, trained
from benchmarks.data import fields, texts
from benchmarks.data.dna import Genome
from benchmarks.data.records import LabeledSet, Records, messages, recombined, write_lines
from benchmarks.measure import command_cost, header, median, output_of, ratios, row, spread

_COLUMNS = "What grows", "Command", "1x", "10x", "Ratio"
_NAMED_ARGUMENTS = "train", "label", "events", "reuse", "--confidence", "--fields"


def label_growth(bench: Bench) -> None:
    """`train` and `label` at 1x and 10x the record length, the stream length and the word list."""
    header("CPU seconds at two sizes. Linear cost is 10x.", *_COLUMNS)
    genome = Genome(3)
    dna = LabeledSet("dna", [genome.record(5_000) for _ in range(40)], [])
    short, long = ([*dna.train[:10], genome.record(length)] for length in (100_000, 1_000_000))
    _compare_labeling(bench, "One record: 100,000 letters, then 1M", dna, short, long)
    data = orders()
    stream = recombined(data.test, 10_000_000)[:150_000]
    _compare_labeling(bench, "Stream: 15,000 records, then 150,000", data, stream[:15_000], stream)
    _compare_word_lists(bench, data, stream[:15_000])


def _compare_labeling(bench: Bench, what: str, data: LabeledSet, small: Records, large: Records) -> None:
    train = ["train", "--tokens", data.tokens, "--out", bench.scratch / "trained.model"]
    label = ["label", bench.saved(trained(data))]
    for arguments in (train, label, [*label, "--confidence"], [*label, "--fields"]):
        inputs = (list(messages(part, arguments is train)) for part in (small, large))
        _compare(bench, what, arguments, *inputs)


def _compare_word_lists(bench: Bench, data: LabeledSet, stream: Records) -> None:
    words = texts.vocabulary(1_000)
    lessons = bench.records_file("lessons", data.train, labeled=True)
    unlabeled = bench.records_file("unlabeled", stream, labeled=False)
    training, labeling = [], []
    for size in (20_000, 200_000):
        entries = (f"{words[n % len(words)]} {words[n // len(words)]}".encode() for n in range(size))
        listed, model = write_lines(bench.scratch / f"{size}.txt", entries), bench.scratch / f"{size}.model"
        training.append(partial(_seconds, ["train", "--list", f"place={listed}", "--out", model], lessons))
        labeling.append(partial(_seconds, ["label", model], unlabeled))
    for name, measurements in (("train", training), ("label", labeling)):
        _report(bench, "Word list: 20,000 entries, then 200,000", name, *measurements)


def event_growth(bench: Bench) -> None:
    """`events` and `reuse` at 1x and 10x the stream length and the frame size."""
    header("CPU seconds at two sizes. Linear cost is 10x.", *_COLUMNS)
    compare, events = partial(_compare, bench), ["events", "--frame", "1d"]
    for size in (1_000, 10_000):  # Only the first tree fits in the processor's cache.
        count, days = 30 * size, 30 * size // 1_000
        longer = texts.documents(count, 15, days), texts.documents(10 * count, 15, 10 * days)
        compare(f"Stream: {days} frames of 1,000 documents, then {10 * days:,}", events, *longer)
        fuller = texts.documents(count, 15, 30), texts.documents(10 * count, 15, 30)
        compare(f"Frame: 30 of {size:,} documents, then of {10 * size:,}", events, *fuller)
        long_ones = texts.documents(size, 250, 30), texts.documents(10 * size, 250, 30)
        compare(f"Stream: {size:,} long documents, then {10 * size:,}", ["reuse"], *long_ones)


def field_growth(bench: Bench) -> None:
    """`events` at 1x and 10x the fields, their distinct values, and the templates of `spanwatch logs`."""
    header("CPU seconds at two sizes, in 100 hourly frames. Linear cost is 10x.", *_COLUMNS)
    compare, events = partial(_compare, bench), ["events", "--frame", "1h"]
    sizes = {
        "Fields: 10 in each of 5,000 documents, then 100": ((5_000, 10, 50), (5_000, 100, 50)),
        "Values of a field: 1,000 in 20,000 documents, then ten times both": (
            (20_000, 1, 1_000),
            (200_000, 1, 10_000),
        ),
    }
    for what, (small, large) in sizes.items():
        compare(what, events, fields.with_spans(*small), fields.with_spans(*large))
    logs = (_parsed(bench, fields.log_lines(100 * templates, templates)) for templates in (200, 2_000))
    compare("Templates from `logs`: 200 in 20,000 lines, then ten times both", events, *logs)


def _parsed(bench: Bench, lines: list[bytes]) -> list[bytes]:
    file = bench.file("app.log", lines)
    command_cost(["logs"], file)
    return output_of(file).read_bytes().splitlines()


def _compare(bench: Bench, what: str, arguments: list[Any], small: list[bytes], large: list[bytes]) -> None:
    files = bench.file("small.jsonl", small), bench.file("large.jsonl", large)
    name = " ".join(argument for argument in arguments if argument in _NAMED_ARGUMENTS)
    _report(bench, what, name, *(partial(_seconds, arguments, file) for file in files))


def _seconds(arguments: list[Any], file: Path) -> float:
    return command_cost(arguments, file).cpu


def _report(bench: Bench, what: str, command: str, *sizes: Callable[[], float]) -> None:
    once, tenfold = bench.in_turn(*sizes)
    row(what, f"`{command}`", median(once), median(tenfold), spread(ratios(tenfold, once), "x"))
