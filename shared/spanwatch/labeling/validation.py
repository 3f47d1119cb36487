"""A model's score on records that it has not learned: held out, or by cross-validation."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from spanwatch.errors import BadRecord, SpanwatchError, setting
from spanwatch.labeling.evaluation import Score
from spanwatch.labeling.inference.inputs import RecordLike, checked_record, unpacked_records
from spanwatch.labeling.inference.snapshot import Snapshot
from spanwatch.labeling.model import Model
from spanwatch.records import Span, TrainingRecord
from spanwatch.signatures import lists_options


def evaluate(model: Model | Snapshot, records: Iterable[RecordLike]) -> dict[str, Any]:
    """Precision, recall, F1 and overlap, in all and under `labels`, as `spanwatch evaluate` gives them.

    The records are in any form that `Model.learn_batch` takes. BadRecord names the index of a bad one.
    """
    checked, score = _scorable(records), Score()
    for record, found in zip(checked, model.label_batch([each.string for each in checked]), strict=True):
        score.add(record.spans, found)
    return score.summary()


@lists_options(Model)
def cross_validate(
    records: Iterable[RecordLike], folds: int = 5, seed: int = 0, **options: Any
) -> dict[str, Any]:
    """The figures of `evaluate`, with each record labeled by a new model that learned the other folds.

    `folds` in the result has the F1 of each. The options are those of `Model`.
    """
    checked, scores = _scorable(records), FoldScores()
    for fold, index, found in held_out_spans(checked, lambda: Model(**options), folds, seed):
        if isinstance(found, BadRecord):
            raise _named(index, found)
        scores.add(fold, checked[index].spans, found)
    return scores.summary()


class FoldScores:
    def __init__(self) -> None:
        self._all = Score()
        self._folds: dict[int, Score] = {}

    def add(self, fold: int, truth: list[Span], found: list[Span]) -> bool:
        """Scores one record, and says whether all of it was right."""
        self._folds.setdefault(fold, Score()).add(truth, found)
        return self._all.add(truth, found)

    def summary(self) -> dict[str, Any]:
        return self._all.summary() | {"folds": [score.summary()["f1"] for score in self._folds.values()]}


def held_out_spans(
    records: Sequence[TrainingRecord], new_model: Callable[[], Model], folds: int, seed: int = 0
) -> Iterator[tuple[int, int, list[Span] | BadRecord]]:
    """For each record: its fold, its index, and its spans by a model that learned the other folds, in order.

    A record that training refuses also comes once with the reason. Copies of a string are in one fold,
    or else a model would be scored on what it has learned.
    """
    strings = [each.string if isinstance(each.string, str) else tuple(each.string) for each in records]
    distinct = list(dict.fromkeys(strings))
    if not 2 <= folds <= len(distinct):
        raise SpanwatchError(f"{setting('folds')} must be from 2 to the {len(distinct):,} distinct records")
    random.Random(seed).shuffle(distinct)
    fold_of = {string: number % folds for number, string in enumerate(distinct)}
    refused: set[int] = set()
    for fold in range(folds):
        learned = [at for at, string in enumerate(strings) if fold_of[string] != fold and at not in refused]
        model = new_model()
        for position, error in model.learn_batch([records[at] for at in learned], warn=False):
            refused.add(learned[position])
            yield fold, learned[position], error
        held = [at for at, string in enumerate(strings) if fold_of[string] == fold and at not in refused]
        for at, found in zip(held, model.label_batch([records[at].string for at in held]), strict=True):
            yield fold, at, found


def why_unscorable(record: TrainingRecord) -> BadRecord | None:
    if record.retract:
        return BadRecord("retraction", "a retraction says what is not true, so it can't be scored against")
    length = len(record.string)
    for span in record.spans:
        if not 0 <= span.start < span.end <= length:
            message = f"the span {span.start}-{span.end} is empty or outside a string of length {length}"
            return BadRecord("span_out_of_range", message)
    return None


def _scorable(records: Iterable[RecordLike]) -> list[TrainingRecord]:
    checked = []
    for index, record in enumerate(unpacked_records(records)):
        try:
            checked.append(checked_record(record))
        except BadRecord as error:
            raise _named(index, error) from None
        if reason := why_unscorable(checked[-1]):
            raise _named(index, reason)
    if not checked:
        raise SpanwatchError("there is no record to score")
    return checked


def _named(index: int, error: BadRecord) -> BadRecord:
    return BadRecord(error.reason, f"record {index}: {error}")
