"""Order, bad batches, retraction and letter case."""

import random

import numpy as np
import pytest

from spanwatch import Model, Span, TrainingRecord
from spanwatch.labeling.evaluation import score
from spanwatch.labeling.training.reservoir import sampled_records
from spanwatch.labeling.training.sample import is_clearly_worse
from tests.library.labeling.examples import f1, orders, retractions, rotated, trained

GOOD, LATE, TEST = orders(1200), orders(50, seed=1), orders(500, seed=2)
BAD_BATCHES = {
    "no spans": [TrainingRecord(record.string, []) for record in LATE],
    "half of the spans": [TrainingRecord(record.string, record.spans[::2]) for record in LATE],
    "labels swapped": rotated(LATE),
}


@pytest.fixture(scope="module")
def clean():
    return trained(GOOD)


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_a_bad_batch_costs_little_and_its_retraction_leaves_no_loss(clean, name):
    model = trained(GOOD + BAD_BATCHES[name])
    assert f1(model, TEST) > f1(clean, TEST) - 0.05
    assert model.learn_batch(retractions(BAD_BATCHES[name])) == []
    assert f1(model, TEST) > f1(clean, TEST) - 0.01
    assert model.counts_digest() == clean.counts_digest()
    assert len(model.sample()) == len(clean.sample())


def test_a_retracted_batch_leaves_confidence_about_as_it_was(clean):
    def mean_confidence(model):
        found = model.label_batch([record.string for record in TEST], confidence=True)
        return np.mean([span.confidence for spans in found for span in spans])

    model = trained(GOOD + BAD_BATCHES["no spans"] + retractions(BAD_BATCHES["no spans"]))
    assert mean_confidence(model) > mean_confidence(clean) - 0.03


def rehearsals(model):
    return model._state.rehearsal.schedule["done"].item()


def test_rehearsal_is_rare_in_random_order_and_frequent_after_a_shift(clean):
    assert rehearsals(clean) < 0.6 * len(GOOD)
    assert rehearsals(trained(GOOD + BAD_BATCHES["no spans"])) - rehearsals(clean) > 3 * len(LATE)


def deeply_nested(count, depth):
    """Each level has a bracket and two words on either side of the next."""
    rng, words = random.Random(0), [f"{n:04}" for n in range(1000)]
    spans = [Span(3 * level, 6 * depth + 1 - 3 * level, f"level{level}") for level in range(depth)]

    def symbols():
        openings = [symbol for _ in range(depth) for symbol in ("(", *rng.choices(words, k=2))]
        closings = [symbol for _ in range(depth) for symbol in (*rng.choices(words, k=2), ")")]
        return [*openings, rng.choice(words), *closings]

    return [TrainingRecord(symbols(), spans) for _ in range(count)]


def test_errors_that_fall_steeply_are_no_shift():
    records = deeply_nested(350, depth=24)
    model = trained(records[:300])
    assert rehearsals(model) < 300
    assert f1(model, records[300:]) > 0.95


def test_the_graph_keeps_up_with_a_shift_however_it_is_batched(clean):
    whole, one_by_one = (Model.from_bytes(clean.to_bytes()) for _ in range(2))
    whole.learn_batch(BAD_BATCHES["no spans"])
    for record in BAD_BATCHES["no spans"]:
        one_by_one.learn_batch([record])
    assert whole._state.graph_built_at > len(GOOD) + len(LATE) // 2
    assert whole.snapshot().to_bytes() == one_by_one.snapshot().to_bytes()


def test_without_a_shift_rehearsal_leaves_the_template_weights_and_the_span_bonus_alone():
    model = trained(GOOD[:15])
    state = model._state
    weights, bonus = state.weights.current.copy(), state.stats.span_bonus.copy()
    state.rehearsal.schedule["shift"], state.rehearsal.schedule["due"] = 0, 30
    model.learn_batch(retractions(LATE[:1]))  # It is refused, so only the rehearsals happen.
    assert state.rehearsal.schedule["done"] >= 30
    assert (state.weights.current == weights).all()
    assert state.stats.span_bonus == bonus


@pytest.mark.parametrize("key", [lambda r: -len(r.spans), lambda r: r.string, lambda r: len(r.string)])
def test_any_order_costs_little(clean, key):
    assert f1(trained(sorted(GOOD, key=key)), TEST) > f1(clean, TEST) - 0.02


def test_the_reservoir_is_a_bounded_sample_of_the_whole_stream():
    records = [TrainingRecord(["to", "abc"[n % 3]], [Span(1, 2, "x")]) for n in range(6000)]
    numbers = sampled_records(trained(records, max_counters=120_000)._state.reservoir)["number"]
    assert 350 < len(numbers) <= 500
    assert np.bincount(numbers // 2000) / len(numbers) == pytest.approx([1 / 3] * 3, abs=0.07)


@pytest.mark.parametrize("options", [{}, {"paper": True}, {"window": 400}])
def test_a_retracted_record_leaves_neither_its_words_nor_their_hashes(options):
    secret = [TrainingRecord("call Zebulon on 5550123987", [Span(5, 12, "customer")])] * 2
    model = trained(GOOD[:250] + secret + GOOD[250:300], **options)
    hashes = model.snapshot().extractor.tokenize(["Zebulon 5550123987"]).word
    never = trained(GOOD[:300], **options)
    keys = np.setdiff1d(model._state.table.rows["key"], never._state.table.rows["key"])
    traces = [b"Zebulon", b"5550123987", *(value.tobytes() for value in [*hashes, *keys[keys & 63 <= 60]])]
    assert all(trace in model.to_bytes() for trace in traces[:2])
    model.take_changes()
    assert model.learn_batch(retractions(secret)) == []
    assert model.has_retracted_since_stored
    for stored in (model.to_bytes(), model.take_changes(), model.snapshot().to_bytes()):
        assert not [trace for trace in traces if trace in stored]


@pytest.mark.slow
def test_teaching_and_retracting_for_ever_takes_bounded_room():
    model = trained(GOOD[:50])
    for round in range(12):
        batch = [TrainingRecord([f"{round} {n} {i}" for i in range(40)], []) for n in range(60)]
        model.learn_batch(batch + retractions(batch))
    assert model._state.table.used.max() < 200_000


@pytest.mark.parametrize("recase", [str.lower, str.upper])
def test_a_change_of_case_costs_little(clean, recase):
    recased = [TrainingRecord(recase(record.string), record.spans) for record in TEST]
    assert f1(clean, recased) > f1(clean, TEST) - 0.04


def test_a_sample_scores_a_snapshot_as_evaluation_does(clean):
    records = [TrainingRecord(list(record.string), record.spans) for record in GOOD[:80]]
    model, weak = trained(records, tokens="chars"), trained(records[:10], tokens="chars")
    assert model.sample().score(weak.snapshot()).f1 == pytest.approx(f1(weak, records))
    assert len(model.sample(before=30)) == 30
    scores = [model.sample().score(each.snapshot()) for each in (weak, model)]
    assert (is_clearly_worse(*scores, 0.03), is_clearly_worse(*scores[::-1], 0.03)) == (True, False)


def signal_peptides(count, seed):
    """One sequence in nine begins with a short, mostly hydrophobic span."""
    rng, letters, records = random.Random(seed), "AILFVMCDEGHKNPQRSTWY", []
    for _ in range(count):
        text, spans = rng.choices(letters, k=rng.randint(80, 400)), []
        if rng.random() < 1 / 9:
            size = rng.randint(15, 28)
            text[:size] = rng.choices(letters, [5] * 6 + [1] * 14, k=size)
            spans = [Span(0, size, "signal")]
        records.append(TrainingRecord("".join(text), spans))
    return records


@pytest.mark.slow
def test_short_spans_in_mostly_empty_sequences_are_found_as_well_as_by_the_paper():
    training, test = signal_peptides(1500, 0), signal_peptides(900, 1)

    def overlap(**options):
        found = trained(training, tokens="chars", **options).label_batch([record.string for record in test])
        return score([record.spans for record in test], found)["overlap"]

    default, paper = overlap(), overlap(paper=True)
    assert default >= paper > 0.3


def test_records_with_a_missed_span_have_low_confidence_even_if_nothing_was_found():
    """Whether a new name is a span can't be told, and some that are spans are left out."""
    rng, model = random.Random(0), Model()

    def ask():
        return f"ask {''.join(rng.choices('abcdefgh', k=9))} now"

    for _ in range(1500):
        model.learn(*rng.choice([(ask(), [(4, 13, "name")]), (ask(), []), (ask(), []), ("all is well", [])]))
    prediction = model.snapshot().predict([*(ask() for _ in range(200)), "all is well", ""], confidence=True)
    lowest, is_empty = prediction.lowest_confidence, np.array([not spans for spans in prediction.spans()])
    assert lowest[:200][is_empty[:200]].mean() < 0.9
    assert lowest[200:].min() > 0.99
