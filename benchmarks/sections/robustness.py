"""What bad batches, the order of training and a change of letter case cost."""

import random
from collections.abc import Callable

from benchmarks.bench import Bench, scores, trained
from benchmarks.data.records import LabeledSet, Records, template
from benchmarks.measure import header, percent, row
from spanwatch import Model, Span, TrainingRecord

_BAD_SHARE = 0.04


def order(bench: Bench) -> None:
    """Training input that is shuffled, or sorted by label, by template or by the number of spans."""
    header(
        "Accuracy by the order of the training records, in percent.",
        *("Set", "As given", "Shuffled", "By labels", "By template", "Most spans first"),
    )
    for data in bench.sets:
        orders = [
            data.train,
            random.Random(0).sample(data.train, len(data.train)),
            sorted(data.train, key=lambda record: sorted({span.label for span in record.spans})),
            sorted(data.train, key=template),
            sorted(data.train, key=lambda record: -len(record.spans)),
        ]
        row(data.name, *(_accuracy(trained(data._replace(train=records)), data) for records in orders))


def bad_batches(bench: Bench) -> None:
    """A batch of mislabeled records at the end of training, and then its retraction."""
    header(
        f"F1 after a bad batch of {_BAD_SHARE:.0%} / after its retraction, in percent.",
        *("Set", "Without it", "No spans", "Half of the spans", "Labels swapped"),
    )
    for data in bench.text_sets:
        drawn = set(random.Random(0).sample(range(len(data.train)), round(_BAD_SHARE * len(data.train))))
        clean = trained(data._replace(train=[r for index, r in enumerate(data.train) if index not in drawn]))
        stored, cells = clean.to_bytes(), []
        for batch in _mislabeled([data.train[index] for index in sorted(drawn)]):
            model = Model.from_bytes(stored)
            model.learn_batch(batch)
            damaged = _accuracy(model, data)
            model.learn_batch([TrainingRecord(record.string, record.spans, retract=True) for record in batch])
            cells.append(f"{damaged} / {_accuracy(model, data)}")
        row(data.name, _accuracy(clean, data), *cells)


def letter_case(bench: Bench) -> None:
    """Test records in lower and in upper case."""
    header("F1 by the letter case of the test records, in percent.", "Set", "As written", "Lower", "Upper")
    for data in bench.text_sets:
        model = trained(data)
        tests = [data.test, _recased(data.test, str.lower), _recased(data.test, str.upper)]
        row(data.name, *(_accuracy(model, data._replace(test=test)) for test in tests))


def _accuracy(model: Model, data: LabeledSet) -> str:
    return percent(scores(model, data.test)[data.measure])


def _mislabeled(records: Records) -> list[Records]:
    labels = sorted({span.label for record in records for span in record.spans})
    swapped = dict(zip(labels, labels[1:] + labels[:1], strict=True))
    return [
        [TrainingRecord(r.string, []) for r in records],
        [TrainingRecord(r.string, r.spans[index % 2 :: 2]) for index, r in enumerate(records)],
        [
            TrainingRecord(r.string, [Span(s.start, s.end, swapped[s.label]) for s in r.spans])
            for r in records
        ],
    ]


def _recased(records: Records, change: Callable[[str], str]) -> Records:
    """Characters whose length would change stay as they are, so that the spans still hold."""

    def recased(text: str) -> str:
        return "".join(change(c) if len(change(c)) == 1 else c for c in text)

    return [TrainingRecord(recased(r.string), r.spans) if isinstance(r.string, str) else r for r in records]
