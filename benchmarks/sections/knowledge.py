"""What pretrained knowledge, word lists, rules and recognizers add, and what they cost."""

import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np

from benchmarks.bench import Bench, scores
from benchmarks.data.records import LabeledSet, Records, strings
from benchmarks.measure import cpu_seconds, header, median, number, percent, ratios, row
from benchmarks.peers import crf
from spanwatch import Model
from spanwatch.knowledge.sources import BUILT_IN
from spanwatch.labeling import model as model_module

_FEW = (20, 100, 500)
_DRAWS = 3
_SHUFFLES = 4
_TIMED_RECORDS = 10_000
_CRF_RECORDS = 500

NewModel = Callable[[], Model]


def knowledge(bench: Bench) -> None:
    """Accuracy without recognizers, by default, and with each built-in table. It may download."""
    kinds = {"No recognizers": _without_recognizers, "Default": Model, **_with_knowledge()}
    header(f"F1 after 20 / 100 / 500 examples (mean of {_DRAWS} draws) / all.", "Set", *kinds)
    table = []
    for data in bench.text_sets:
        table.append([_curve(new_model, data) for new_model in kinds.values()])
        row(data.name, *map(_joined, table[-1]))
    row("Mean", *map(_joined, np.mean(table, axis=0)))


def knowledge_orders(bench: Bench) -> None:
    """The same after all examples, as the mean of several orders."""
    kinds = {"Default": Model, **_with_knowledge()}
    header(f"F1 in the file's order and {_SHUFFLES} shuffles: the mean, lowest and highest.", "Set", *kinds)
    for data in bench.text_sets:
        shuffles = (random.Random(seed).sample(data.train, len(data.train)) for seed in range(_SHUFFLES))
        orders, cells = [data.train, *shuffles], []
        for new_model in kinds.values():
            f1 = [scores(_taught(new_model, order), data.test)["f1"] for order in orders]
            cells.append(f"{percent(np.mean(f1))} ({percent(min(f1))}–{percent(max(f1))})")
        row(data.name, *cells)


def word_lists(bench: Bench) -> None:
    """Examples from the first half of the training part, and lists of the second half's spans."""
    header("F1 after 0 / 20 / 100 / 500 / all examples.", "Set", "Entries", "Without lists", "With lists")
    for data in bench.text_sets:
        half = len(data.train) // 2
        lists, first_half = _lists_of(data.train[half:]), data._replace(train=data.train[:half])
        kinds = Model, _sharing(Model(lists=lists))
        curves = [[scores(new(), data.test)["f1"], *_curve(new, first_half)] for new in kinds]
        row(data.name, sum(map(len, lists.values())), *map(_joined, curves))


def knowledge_speed(bench: Bench) -> None:
    """Labeling and training with recognizers, knowledge, lists and a rule, beside CRFsuite's labeling."""
    header(
        "Records per CPU second of `label_batch` (times CRFsuite), and CPU seconds to train.",
        *("Set", "Model", "Labeling", "Training"),
    )
    knowing = _with_knowledge()
    for data in bench.text_sets:
        kinds = {"No recognizers": _without_recognizers, "Default": Model, **knowing}
        kinds["Lists"] = _sharing(Model(lists=_lists_of(data.train[len(data.train) // 2 :])))
        kinds["One rule"] = partial(Model, rules={"code": r"\b[A-Z]{2,}-?[0-9]+"})
        models = {name: new_model() for name, new_model in kinds.items()}
        training = [cpu_seconds(model.learn_batch, data.train) for model in models.values()]

        # The perceptron trains in seconds, and labels with the same code as the batch CRF.
        peer = crf.train(data.train, crf.scheme_for(data), crf.PERCEPTRON, bench.scratch / "perceptron")
        texts = strings([*data.test, *data.train])[:_TIMED_RECORDS]
        timings = [partial(_rate, model.snapshot().label_batch, texts) for model in models.values()]
        theirs, *ours = bench.in_turn(partial(_rate, peer.label_batch, texts[:_CRF_RECORDS]), *timings)
        for name, rates, seconds in zip(models, ours, training, strict=True):
            row(data.name, name, f"{median(rates)} ({median(ratios(rates, theirs), '×')})", number(seconds))


def _rate(label_batch: Callable[[list], object], texts: list) -> float:
    return len(texts) / cpu_seconds(label_batch, texts)


def _with_knowledge() -> dict[str, NewModel]:
    return {f"`{name}`": _sharing(Model(knowledge=name)) for name in BUILT_IN}


def _sharing(model: Model) -> NewModel:
    """Makes new models with this one's knowledge and lists, without reading them again."""
    return partial(Model, annotators=list(model.annotators.values()))


def _without_recognizers() -> Model:
    """No option turns them off."""
    with mock.patch.object(model_module, "choose_annotators", return_value=[]):
        return Model()


def _lists_of(records: Records) -> dict[str, list[str]]:
    entries = defaultdict(set)
    for record in records:
        for span in record.spans:
            text = str(record.string[span.start : span.end])
            if text.strip() and len(text) <= 200:
                entries[span.label].add(text)
    return {label: sorted(texts) for label, texts in entries.items()}


def _curve(new_model: NewModel, data: LabeledSet) -> list[float]:
    sizes = [min(count, len(data.train)) for count in _FEW]
    draws = [[random.Random(seed).sample(data.train, size) for seed in range(_DRAWS)] for size in sizes]
    return [
        float(np.mean([scores(_taught(new_model, records), data.test)["f1"] for records in samples]))
        for samples in [*draws, [list(data.train)]]
    ]


def _taught(new_model: NewModel, records: Records) -> Model:
    model = new_model()
    model.learn_batch(records)
    return model


def _joined(figures: list[float]) -> str:
    return " / ".join(map(percent, figures))
