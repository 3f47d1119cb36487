"""How much the choice of examples is worth, with the true labels standing in for a person."""

import random

import numpy as np

from benchmarks.bench import Bench, scores, trained
from benchmarks.data.records import LabeledSet, Records, strings
from benchmarks.measure import header, percent, row
from spanwatch import Model
from spanwatch.picking import Picker
from spanwatch.records import TrainingRecord

EXAMPLES = 100
POOL = 3_000
_RANDOM_DRAWS = 5  # For each pool.


def picks(bench: Bench) -> None:
    """100 picked examples beside 100 random ones."""
    header(
        f"F1 on the test part after {EXAMPLES} examples: the mean of {bench.runs} pools of up to {POOL:,}.",
        *("Set", "Random", "Picked", "Difference", "Random, as much text", "Picked with no model"),
        "Length of a pick / of a record",
    )
    table = []
    for data in bench.text_sets:
        table.append(np.mean([_compare(data, seed) for seed in range(bench.runs)], axis=0))
        _row(data.name, *table[-1])
    if table:
        _row("Mean", *np.mean(table, axis=0))


def _row(name: str, by_chance: float, picked: float, as_long: float, unguided: float, length: float) -> None:
    gain = f"{100 * (picked - by_chance):+.1f}"
    row(name, percent(by_chance), percent(picked), gain, percent(as_long), percent(unguided), f"{length:.1f}")


def _compare(data: LabeledSet, seed: int) -> list[float]:
    def f1(examples: Records) -> float:
        return scores(trained(data._replace(train=examples)), data.test)["f1"]

    rng = random.Random(seed)
    pool = rng.sample(data.train, min(POOL, len(data.train)))
    picked = _teach(pool, guided=True)
    length = sum(map(len, strings(picked))) / len(picked) / np.mean(list(map(len, strings(pool))))
    by_chance, as_long = (
        np.mean([f1(rng.sample(pool, min(count, len(pool)))) for _ in range(_RANDOM_DRAWS)])
        for count in (EXAMPLES, round(EXAMPLES * length))
    )
    return [float(by_chance), f1(picked), float(as_long), f1(_teach(pool, guided=False)), float(length)]


def _teach(pool: Records, guided: bool) -> Records:
    """Guided, each pick is learned before the next, as on the page."""
    picker, model = Picker(strings(pool)), Model()
    picked: list[TrainingRecord] = []
    while len(picked) < EXAMPLES and (pick := picker.pick(model.snapshot() if guided else None)):
        picked.append(pool[pick.position])
        model.learn_batch(picked[-1:])
    return picked
