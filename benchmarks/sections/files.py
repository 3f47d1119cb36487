"""The file commands and the library beside their peers, per core."""

import json
import statistics
import tracemalloc
from functools import partial

import suffix_tree

from benchmarks.bench import Bench, trained
from benchmarks.data import texts
from benchmarks.data.records import LabeledSet, Records, recombined, strings
from benchmarks.measure import command_cost, cpu_seconds, header, median, number, ratios, row, spread
from benchmarks.peers import crf, zscore
from spanwatch.suffix_tree.tree import SuffixTree
from spanwatch.text.words import split

_LABELED_LENGTH = 2_000_000  # Characters or symbols.
_LEARNED_LENGTH = 1_000_000
_PEER_SHARE = 20  # The peer gets the first of this many equal parts of an input that is in random order.


def label(bench: Bench) -> None:
    """`spanwatch label` and `label_batch` beside CRFsuite."""
    header(
        "Labeling, in records per CPU second.",
        *(
            "Set",
            "Records",
            "CRFsuite",
            "`label`",
            "Ratio",
            "`label_batch`",
            "Ratio",
            "Cost of `--confidence`",
        ),
    )
    by_set = [(data, _label_one(bench, data)) for data in bench.sets]
    if text_sets := [both for data, both in by_set if data.is_text]:
        command, library = (
            spread(map(statistics.geometric_mean, zip(*sets, strict=True)), "x")
            for sets in zip(*text_sets, strict=True)
        )
        row("Geometric mean of the text sets", "", "", "", command, "", library, "")


def _label_one(bench: Bench, data: LabeledSet) -> tuple[list[float], list[float]]:
    records = recombined(data.test, _LABELED_LENGTH)
    inputs, file = strings(records), bench.records_file("unlabeled", records, labeled=False)
    model, peer, part = trained(data), bench.batch_crf(data), inputs[: len(inputs) // _PEER_SHARE]
    arguments = ["label", bench.saved(model)]
    model.label_batch(part)
    theirs, command, library, confident = bench.in_turn(
        lambda: len(part) / cpu_seconds(peer.label_batch, part),
        lambda: len(inputs) / command_cost(arguments, file).net_cpu,
        lambda: len(inputs) / cpu_seconds(model.label_batch, inputs),
        lambda: len(inputs) / command_cost([*arguments, "--confidence"], file).net_cpu,
    )
    row(
        *(data.name, len(inputs), median(theirs)),
        *(median(command), spread(ratios(command, theirs), "x")),
        *(median(library), spread(ratios(library, theirs), "x")),
        spread(ratios(command, confident), "x"),
    )
    return ratios(command, theirs), ratios(library, theirs)


def train(bench: Bench) -> None:
    """`spanwatch train` beside CRFsuite's batch training and its one-pass perceptron."""
    header(
        "Training, in records per CPU second, on the training part and a large input.",
        *("Set", "`train`", "Batch CRF", "Ratio", "Perceptron", "Ratio"),
        *("Large: records", "`train`", "Ratio to the perceptron"),
    )
    for data in bench.sets:
        large = recombined(data.train, _LEARNED_LENGTH)
        ours, perceptron, ours_large, perceptron_large = bench.in_turn(
            partial(training_rate, bench, data, data.train),
            partial(_perceptron_rate, bench, data, data.train),
            partial(training_rate, bench, data, large),
            partial(_perceptron_rate, bench, data, large[: len(large) // _PEER_SHARE]),
        )
        batch = len(data.train) / bench.batch_crf(data).training_seconds
        row(
            *(data.name, median(ours), number(batch), spread((rate / batch for rate in ours), "x")),
            *(median(perceptron), spread(ratios(ours, perceptron), "x")),
            *(len(large), median(ours_large), spread(ratios(ours_large, perceptron_large), "x")),
        )


def training_rate(bench: Bench, data: LabeledSet, records: Records) -> float:
    arguments = ["train", "--tokens", data.tokens, "--out", bench.scratch / "trained.model"]
    return len(records) / command_cost(arguments, bench.records_file("labeled", records, labeled=True)).cpu


def _perceptron_rate(bench: Bench, data: LabeledSet, records: Records) -> float:
    arguments = records, crf.scheme_for(data), crf.PERCEPTRON, bench.scratch / "perceptron"
    return len(records) / cpu_seconds(crf.train, *arguments)


def events(bench: Bench) -> None:
    """`spanwatch events`, with phrases of all lengths, beside z-scores of words and pairs."""
    header(
        "Events in daily frames, in words per CPU second.",
        *("Set", "Documents", "Words each", "z-scores", "`events`", "Ratio", "Documents/s", "Peak memory"),
    )
    for name, messages in bench.document_sets():
        file = bench.file("documents.jsonl", messages)
        words = sum(map(len, _words(messages)))
        theirs, costs = bench.in_turn(
            partial(cpu_seconds, zscore.count_trends, file),
            partial(command_cost, ["events", "--frame", "1d"], file),
        )
        ours = [cost.cpu for cost in costs]
        row(
            *(name, len(messages), round(words / len(messages))),
            *(median(words / seconds for seconds in theirs), median(words / seconds for seconds in ours)),
            *(spread(ratios(theirs, ours), "x"), median(len(messages) / seconds for seconds in ours)),
            median((cost.peak_bytes / 1e6 for cost in costs), " MB"),
        )


def tree(bench: Bench) -> None:
    """Building a suffix tree beside the `suffix-tree` package."""
    header(
        "Suffix trees, in words per CPU second and bytes per word.",
        *("Documents", "Words", "`suffix-tree`", "spanwatch", "Ratio", "Its bytes", "Our bytes", "Share"),
    )
    for name, count, words_each in (("short", 33_000, 15), ("long", 2_000, 250)):
        _tree_one(bench, name, _words(texts.documents(count, words_each, days=30)))


def _tree_one(bench: Bench, name: str, documents: list[list[str]]) -> None:
    numbers: dict[str, int] = {}
    numbered = {n: [numbers.setdefault(word, len(numbers)) for word in d] for n, d in enumerate(documents)}
    hashed, words = split(list(map(" ".join, documents))), sum(map(len, documents))

    def build() -> SuffixTree:
        built = SuffixTree()
        built.add(hashed.word, hashed.first)
        return built

    our_bytes = build().nbytes
    tracemalloc.start()
    suffix_tree.Tree(numbered)
    _, their_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    theirs, ours = bench.in_turn(
        lambda: words / cpu_seconds(suffix_tree.Tree, numbered), lambda: words / cpu_seconds(build)
    )
    row(
        *(name, words, median(theirs), median(ours), spread(ratios(ours, theirs), "x")),
        *(number(their_bytes / words), number(our_bytes / words), f"{our_bytes / their_bytes:.0%}"),
    )


def _words(messages: list[bytes]) -> list[list[str]]:
    return [zscore.WORD.findall(json.loads(message)["text"].lower()) for message in messages]
