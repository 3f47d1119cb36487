"""The counters and the scores made from them, against plain Python."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from spanwatch import BadRecord, Model, Span, TrainingRecord
from spanwatch.labeling.counts import backoff
from spanwatch.labeling.counts.packing import pack
from spanwatch.labeling.counts.table import FeatureBlock, find_rows, slots_by_key
from spanwatch.labeling.evaluation import score
from spanwatch.labeling.features.feature_templates import (
    OPENING,
    WORD,
    WORD_TEMPLATES,
    compile_features,
    fill_keys,
)
from spanwatch.labeling.features.keys import TEMPLATE_MASK
from spanwatch.labeling.inference.token_scores import new_score_block, score_block
from spanwatch.labeling.structure.graph import OUTSIDE, packed_states
from spanwatch.labeling.structure.topology import columns_of
from spanwatch.labeling.training.recasing import recased
from spanwatch.text.tokens import tokenize
from tests.library.labeling.examples import dna, f1, orders, proteins, retractions, rotated, trained
from tests.library.labeling.graphs import cut, roles


def plain_features(templates, tokens):
    """For each token and template, the attribute values that make its feature."""
    result = []
    for t in range(len(tokens.word)):
        features = [()]
        for f, (parent, offset, attribute, *_) in enumerate(templates.tolist()[1:], 1):
            at, value = offset if attribute == OPENING else t + offset, None
            if 0 <= at < len(tokens.word):
                value = int(
                    tokens.word[at] if attribute in (WORD, OPENING) else tokens.attributes[at, attribute]
                )
            features.append((*features[parent], (f, value)))
        result.append(features)
    return result


def plain_counts(state, records):
    counts = Counter()
    for record in records:
        tokens = state.extractor.tokenize([recased(record.string)])
        starts, ends = tokens.start.tolist(), tokens.end.tolist()
        spans = [
            (starts.index(s.start), ends.index(s.end) + 1, state.catalog.labels[s.label])
            for s in record.spans
        ]
        segments = cut(spans, len(starts))
        nested = any(len(kind.stack) > 1 for kind, _ in segments)
        tags = [(columns_of([kind])[0].tolist(), role) for kind, size in segments for role in roles(size)]
        for features, (columns, role) in zip(
            plain_features(state.extractor.features.templates, tokens), tags, strict=True
        ):
            counts.update((feature, column, role) for feature in features for column in columns[: 1 + nested])
    return counts


def kernel_scores(state, text, weights):
    templates, tokens = state.extractor.features.templates, state.extractor.tokenize([text])
    size, columns = len(tokens.word), OUTSIDE + 1 + len(state.catalog.labels)
    keys, scores = np.empty((len(templates), size), np.uint64), np.empty((size, columns, 4), np.float32)
    fill_keys(templates, tokens, 0, 0, size, keys)
    block = FeatureBlock(0, size, keys, np.empty(keys.shape, np.uint32))
    find_rows(state.table, block)
    backoff.score_tokens(state.table, backoff.new_scorer(templates, weights, columns), block, scores)
    return keys, scores


@pytest.mark.parametrize("seed", range(30))
def test_keys_tell_features_apart_in_any_block_of_any_strings(seed):
    rng = random.Random(seed)
    specs = {
        **WORD_TEMPLATES,
        "shape@-4": (0, 1),
        "opening@2": (0, 1),
        "word@1 word@3": (0, 1),
        "prefix opening": (0, 1),
    }
    strings = [rng.choices(["a", "B", "12"], k=rng.choice([0, 1, 2, 3, 9])) for _ in range(8)] + [["a"]]
    templates, tokens = compile_features(specs).templates, tokenize(strings)
    features = [own for string in strings for own in plain_features(templates, tokenize([string]))]
    pairs = set()
    for start in range(len(features)):
        keys = np.zeros((len(templates), rng.randint(1, len(features) - start)), np.uint64)
        fill_keys(
            templates, tokens, np.searchsorted(tokens.first, start, "right") - 1, start, keys.shape[1], keys
        )
        pairs |= {(key, features[start + i][f]) for (f, i), key in np.ndenumerate(keys)}
    assert len(pairs) == len({key for key, _ in pairs}) == len({feature for _, feature in pairs})


def test_counts_equal_a_plain_counter():
    records = orders(150)
    for words in (300, 5_000):  # A few blocks, and more than are held at once. The table grows meanwhile.
        records.append(TrainingRecord(" ".join(map(str, range(words))), [Span(2, 489, "long")]))
    state = trained(records)._state
    packed = pack(state.table, slots_by_key(state.table))
    template = np.repeat(packed.key & TEMPLATE_MASK, packed.size)
    cells = np.argwhere((packed.counts > 0) & (template < len(state.extractor.features.templates))[:, None])
    got = Counter((template[at], packed.column[at], role, packed.counts[at, role]) for at, role in cells)
    plain = plain_counts(state, records).items()
    assert got == Counter((c[-1][0] if c else 0, column, role, n) for (c, column, role), n in plain)


def test_scores_equal_the_back_off_formula():
    *records, unseen = orders(80)
    state = trained(records)._state
    templates, counts = state.extractor.features.templates, plain_counts(state, records)
    weights = np.zeros_like(state.weights.current)
    weights[..., backoff.COLUMN_TERM], weights[..., backoff.ROLE_TERM] = 1, 0.5
    _, scores = kernel_scores(state, unseen.string, weights)
    labels = range(OUTSIDE, scores.shape[1])
    for t, features in enumerate(plain_features(templates, state.extractor.tokenize([unseen.string]))):
        for column in labels:
            smoothed, expected = [], np.zeros(4)
            for f, feature in enumerate(features):
                chance, role_chances = smoothed[templates[f]["parent"]] if f else (0.1, np.full(4, 0.25))
                own = np.array([counts[feature, column, role] for role in range(4)])
                seen = sum(counts[feature, other, role] for other in labels for role in range(4))
                ratios = (own + 0.25) / (role_chances * own.sum() + 0.25)
                smoothed.append(((own.sum() + chance) / (seen + 1), role_chances * ratios))
                expected += math.log(1 + own.sum() / (chance + 1e-9)) + 0.5 * np.log(ratios)
            np.testing.assert_allclose(scores[t, column], expected, atol=0.01)


def test_a_snapshot_scores_as_the_counters_do():
    records = orders(400)
    model = trained(records[:380])
    state, index = model._state, model.snapshot()._compiled.scores
    for record in records[380:]:
        keys, expected = kernel_scores(state, record.string, state.weights.average)
        block = new_score_block(index, *keys.shape)._replace(keys=keys)
        score_block(index, state.extractor.features, block, len(expected))
        scores = block.scores[:, : expected.shape[1]]
        # A snapshot drops cells that add less than 0.057, and a token may meet one in each template.
        np.testing.assert_allclose(scores, expected, atol=0.057 * len(keys))
        assert np.abs(scores - expected).mean() < 0.03


def test_the_papers_estimates_by_hand():
    model = Model(paper=True)
    for symbols in ["AAB"] * 3 + ["ABB"]:
        model.learn(list(symbols), [(1, 3, "x")])
    snapshot = model.snapshot()
    graph = snapshot._compiled.graph
    emission, rows = snapshot._emissions(tokenize([["A", "B", "C"]]))
    inside = graph.kinds[graph.kinds["opened"] == 1]["first_state"].item()
    emitted = emission[rows, packed_states(graph)[inside]] - graph.stay[inside]
    # Four visits give weight 1 - 1/2 to the frequencies (3/4, 1/4, 0), and the rest to 1/2 for two symbols.
    assert np.exp(emitted) == pytest.approx([0.625, 0.375, 0.25])
    assert np.exp(graph.leave[inside : inside + 2]) == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("paper", [False, True])
def test_order_does_not_change_the_counts(paper):
    records = orders(200)
    digest = trained(records, paper=paper).counts_digest()
    assert trained(random.Random(1).sample(records, 200), paper=paper).counts_digest() == digest
    assert trained(records[1:] + records[-1:], paper=paper).counts_digest() != digest


def test_long_contexts_are_counted_after_proteins_in_which_they_never_repeat():
    first, second = proteins(150), dna(10, 3_000)
    forward, backward = (trained(records, tokens="chars") for records in (first + second, second + first))
    assert forward.counts_digest() == backward.counts_digest()


@pytest.mark.parametrize("paper", [False, True])
def test_retracting_subtracts_exactly(paper):
    good, bad = orders(100), [*rotated(orders(50, seed=1)), TrainingRecord("a b", [Span(0, 1, "only once")])]
    model, clean = (
        trained(bad[:20] + good + bad[20:] + retractions(bad), paper=paper),
        trained(good, paper=paper),
    )
    assert model.counts_digest() == clean.counts_digest()
    assert (model.records, model.summary()["labels"]) == (100, clean.summary()["labels"])
    assert all(span.label != "only once" for span in model.label("a b"))
    model.learn_batch(retractions(good))
    assert (model.counts_digest(), model.label(good[0].string)) == (Model(paper=paper).counts_digest(), [])


def test_only_what_was_taught_can_be_retracted():
    model = Model()
    model.learn("to Oslo now", [(3, 7, "city")])
    digest = model.counts_digest()
    for text, spans in [
        ("to Oslo now", []),
        ("to Rome now", [(3, 7, "city")]),
        ("to Oslo now", [(3, 7, "new")]),
    ]:
        with pytest.raises(BadRecord, match="below zero"):
            model.retract(text, spans)
    assert (model.counts_digest(), model.records, model.snapshot().labels) == (digest, 1, ["city"])
    model.retract("to Oslo now", [(3, 7, "city")])
    with pytest.raises(BadRecord, match="below zero"):
        model.retract("to Oslo now", [(3, 7, "city")])


def test_a_retraction_must_match_in_case_too():
    model = Model()
    for text in ("Oak", "elm"):
        model.learn(text, [(0, 3, "tree")])
    with pytest.raises(BadRecord, match="below zero"):
        model.retract("oak", [(0, 3, "tree")])


def test_counts_that_are_never_evicted_raise_a_cap_that_they_crowd():
    records = [TrainingRecord(f"a {n}", [Span(2, 2 + len(str(n)), f"label {n}")]) for n in range(300)]
    model = trained(records, max_counters=1000)
    evicted = model.summary()["evicted"]
    model.learn_batch(records[-1:] * 3)
    assert model.summary()["evicted"] == evicted > 0
    assert model.counters < 4500


def test_a_retraction_that_would_take_a_count_below_zero_changes_nothing():
    first = orders(1)
    model = trained(first * 3 + orders(20, seed=1))
    state = model._state
    table, (keys, _) = state.table, kernel_scores(state, first[0].string, state.weights.current)
    row = table.rows[table.rows["key"] == keys[-1, 0]][0]
    table.cells["count"][row["start"] : row["start"] + row["size"]] = 0
    digest = model.counts_digest()
    assert [index for index, _ in model.learn_batch(retractions(first))] == [0]
    assert (model.counts_digest(), model.records) == (digest, 23)


@pytest.mark.parametrize("options", [{}, {"paper": True}, {"window": 1000}])
def test_the_latest_records_can_be_retracted_past_the_cap_and_stay_retracted(options):
    bad = [TrainingRecord(record.string, [Span(0, 2, "wrong")]) for record in orders(50, seed=2)]
    model = trained(orders(650) + bad + orders(100, seed=1), max_counters=2000, **options)
    model = Model.from_bytes(model.to_bytes())
    assert model.summary()["evicted"] > 0
    assert model.learn_batch(retractions(bad)) == []
    assert len(model.learn_batch(retractions(bad))) == len(bad)
    for _ in range(2):
        summary = Model.from_bytes(model.to_bytes()).summary()
        assert "wrong" not in summary["labels"] | summary["running"]["labels"]
        model.learn_batch(orders(300, seed=3))


def test_a_retraction_that_the_next_learner_could_not_follow_is_refused():
    bad = [TrainingRecord(f"item {n}", [Span(0, 4, "wrong")]) for n in range(400)]
    model = trained(orders(500) + bad, max_counters=1000, window=1000)
    refused = model.learn_batch(retractions(bad))
    assert [index for index, _ in refused] == list(range(300))
    model.learn_batch(orders(100, seed=1))
    assert (model.records, model.summary()["labels"]["wrong"]) == (400, 300)


def test_a_copy_that_the_next_learner_may_have_lost_is_not_retracted_with_a_later_one():
    bad = [TrainingRecord("item", [Span(0, 4, "wrong")])]
    model = trained(orders(505) + bad + orders(120, seed=1) + bad, max_counters=1000, window=1000)
    assert [index for index, _ in model.learn_batch(retractions(bad * 2))] == [1]
    for _ in range(2):
        assert model.summary()["labels"]["wrong"] == 1
        model.learn_batch(orders(400, seed=2))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_no_feature_outlives_its_parent_after_retractions_past_the_cap(seed):
    rng, model = random.Random(seed), Model(max_counters=1000)
    words = ["".join(rng.choices("abcdefgh", k=4)) for _ in range([30, 150][seed % 2])]
    for _ in range(10):
        batch = [
            TrainingRecord(rng.choices(words, k=2), [Span(0, 1, rng.choice("uvwxyz"))]) for _ in range(80)
        ]
        for record in batch + retractions(batch[:60]):
            model.learn_batch([record])
            rows = model._state.table.rows
            assert np.isin(rows["parent"], rows["key"]).all()


@pytest.mark.parametrize("flag", ["true", "no", 1])
def test_a_retract_flag_that_is_not_a_boolean_teaches_nothing(flag):
    model = Model()
    refused = model.learn_batch(
        [{"text": "a", "spans": [], "retract": flag}, TrainingRecord("a", [], 0, flag)]
    )
    assert [error.message for _, error in refused] == ["`retract` must be true or false"] * 2
    assert model.records == 0


def test_labels_that_look_alike_are_one_label():
    spellings = ["caf\xe9 ", "cafe\u0301", " caf\xe9", "caf\xe9"]
    records = [TrainingRecord("a b", [Span(0, 1, label)]) for label in spellings]
    twice = TrainingRecord("a b", [Span(0, 1, label) for label in spellings])
    model = trained([twice, *records[1:], *retractions(records[:1])])
    assert model.summary()["labels"] == {"caf\xe9": 3}
    assert score([record.spans for record in records], [model.label("a b")] * 4)["f1"] == 1


def test_retracting_a_bad_batch_and_teaching_it_right_restores_accuracy():
    good, batch, test = orders(300), orders(400, seed=1), orders(300, seed=2)
    model = trained(good + rotated(batch))
    assert f1(model, test) < 0.5
    assert model.learn_batch(retractions(rotated(batch)) + batch) == []
    assert f1(model, test) > f1(trained(good + batch), test) - 0.015


def test_a_window_recovers_from_a_flipped_convention():
    flipped, test = rotated(orders(600, seed=1)), rotated(orders(300, seed=2))
    model = trained(orders(2000) + flipped, window=600)
    assert 300 <= model.records <= 600
    assert model.counts_digest() == trained(flipped[-model.records :]).counts_digest()
    assert f1(model, test) > 0.98


def test_unique_ids_never_outgrow_the_cap():
    rng = random.Random(0)
    ids = [str(rng.randrange(10**11, 10**12)) for _ in range(6000)]
    records = [
        TrainingRecord(f"job {a} done at {a[::-1]}", [Span(4, 16, "id"), Span(25, 37, "time")]) for a in ids
    ]
    model, sizes = Model(max_counters=5000), []
    for at in range(0, 5000, 500):
        model.learn_batch(records[at : at + 500])
        assert model.counters <= 5000
        sizes.append(len(model.to_bytes()))
    assert model.summary()["evicted"] > 50_000
    assert max(sizes) < 1.5 * min(sizes)
    assert f1(model, records[5000:]) == 1
