"""A model with knowledge of words: what it gains, and that all else that a model does still holds."""

import pickle

import numpy as np
import pytest

from spanwatch import BadModel, Model, SpanwatchError
from spanwatch.knowledge.table import WordTable, encode_table
from spanwatch.labeling import Snapshot
from spanwatch.labeling.counts.by_value import ValueCounts
from spanwatch.labeling.features.knowledge import Knowledge
from spanwatch.labeling.inference.vectors.scoring import (
    VectorTerm,
    WordVectors,
    add_vector_scores,
    new_product_cache,
)
from spanwatch.labeling.training.vectors.weights import centroid_weights
from spanwatch.text.tokens import tokenize
from tests.library.knowledge.made_up import shopping, write_model_folder

UNSEEN = shopping(100, seed=1, unseen=True)
TEXTS = [text for text, _ in UNSEEN]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model_folder(tmp_path_factory.mktemp("models") / "shop")


def taught(records, **options):
    model = Model(**options)
    assert not model.learn_batch(records)
    return model


def share_right(model):
    found = [[(span.start, span.end, span.label) for span in spans] for spans in model.label_batch(TEXTS)]
    return np.mean([spans == gold for spans, (_, gold) in zip(found, UNSEEN, strict=True)])


@pytest.mark.parametrize("examples", [20, 500])
def test_words_that_were_never_taught_get_the_label_of_like_words(folder, examples):
    assert share_right(taught(shopping(examples))) < 0.2
    assert share_right(taught(shopping(examples), knowledge=folder)) > 0.85


@pytest.mark.parametrize("window", [None, 60])
def test_batching_and_restarts_change_nothing(folder, window):
    records = [*shopping(50), ("a new label", [(2, 5, "late")]), *shopping(50, seed=2)]
    whole = taught(records, knowledge=folder, window=window)
    model = Model(knowledge=folder, window=window)
    state, changes = model.to_bytes(with_resources=False), []
    for start in range(0, len(records), 7):
        model.learn_batch(records[start : start + 7])
        changes.append(model.take_changes())
        model = Model.from_bytes(state, changes, whole.resources())
    assert model.snapshot().to_bytes() == whole.snapshot().to_bytes()


def test_a_string_gets_the_same_spans_and_confidence_in_any_batch(folder):
    model = taught(shopping(100), knowledge=folder)
    together = model.label_batch(TEXTS, confidence=True)
    assert together == [model.label(text, confidence=True) for text in TEXTS]
    assert np.mean([span.confidence for spans in together for span in spans]) > 0.7


def test_a_retracted_batch_leaves_no_harm(folder):
    swapped = {"fruit": "tool", "tool": "fruit"}
    bad = [(text, [(a, b, swapped[label]) for a, b, label in spans]) for text, spans in shopping(10, seed=3)]
    model = taught([*shopping(200), *bad], knowledge=folder)
    assert not model.learn_batch({"text": text, "spans": spans, "retract": True} for text, spans in bad)
    clean = taught(shopping(200), knowledge=folder)
    assert model.counts_digest() == clean.counts_digest()
    assert share_right(model) >= share_right(clean) - 0.03


def test_a_retracted_record_leaves_neither_its_words_nor_their_hashes(folder):
    secret = {"text": "buy Zebulon 5550123987 now", "spans": [(4, 11, "fruit")]}
    model = taught([*shopping(200), secret, secret, *shopping(20, seed=4)], knowledge=folder)
    hashes = model.snapshot().extractor.tokenize(["Zebulon 5550123987"]).word
    traces = [b"Zebulon", b"5550123987", *(value.tobytes() for value in hashes)]
    assert all(trace in model.to_bytes() for trace in traces)
    assert not model.learn_batch([secret | {"retract": True}] * 2)
    assert not any(trace in model.to_bytes() for trace in traces)


def test_the_file_holds_the_table_and_a_snapshot_only_names_it(tmp_path):
    folder = write_model_folder(tmp_path / "gone")
    model = taught(shopping(30), knowledge=folder)
    (table,) = model.resources().values()
    expected, state, snapshot = model.label_batch(TEXTS), model.to_bytes(), model.snapshot().to_bytes()
    pickled = pickle.dumps(model.snapshot())
    (folder / "model.safetensors").unlink()
    del model
    assert state.count(table) == 1
    assert table not in snapshot
    with pytest.raises(BadModel, match="lacks its knowledge"):
        Snapshot.from_bytes(snapshot)
    assert Model.from_bytes(state).label_batch(TEXTS) == expected
    assert pickle.loads(pickled).label_batch(TEXTS) == expected


@pytest.mark.parametrize("options", [{"paper": True}, {"tokens": "chars"}])
def test_models_that_cannot_use_it_refuse_it_before_any_download(options):
    with pytest.raises(SpanwatchError, match="knowledge"):
        Model(knowledge="en", **options)


def test_a_word_takes_the_row_of_its_own_case_or_else_of_the_commonest_spelling():
    words = ["apple", "Apple", "Oslo", "OSLO"]
    table = WordTable("t", words, np.ones((4, 2)), np.array([0x123, 0x456, 0, 0]), np.array([1, 2, 3, 4]))
    texts = ["apple Apple APPLE oslo OSLO pear 12 7"]
    entry, cluster4, _, cluster, usage = Knowledge(encode_table(table)).annotate(texts, tokenize(texts)).T
    assert entry.tolist() == [1, 2, 1, 3, 4, 0, 0, 0]
    assert cluster[0] == cluster[2] != cluster[1]
    assert cluster4[3] == cluster4[5] == usage[5] == 0
    assert len({0, cluster4[0], cluster4[6], cluster4[7]}) == 4


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_a_plain_matrix_product(seed):
    rng = np.random.default_rng(seed)
    table = np.frombuffer(rng.bytes(40 * 6), np.int8).reshape(40, 6)
    weights = rng.normal(size=(6, 8, 4)).astype(np.float32)
    attributes = rng.integers(0, 41, (100, 3)).astype(np.uint32)
    scores = np.ones((100, 9, 4), np.float32)
    term = VectorTerm(WordVectors(table, 1), weights, 2)
    add_vector_scores(term, new_product_cache(term, 8), attributes, scores)
    expected = np.ones_like(scores)
    vectors = np.vstack([np.zeros(6), table])[attributes[:, 1]]
    expected[:, 2:] += np.einsum("td,dcr->tcr", vectors, weights)[:, :7]
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_centroids_count_a_word_once_and_leave_an_untaught_column_at_zero():
    vectors = np.array([[24, 24], [-24, 24]], np.int8)
    once, often = (ValueCounts(np.array([1, 2]), np.array([0, 1]), np.array([n, 1])) for n in (1, 50))
    weights = centroid_weights(vectors, once, 3)
    assert (weights == centroid_weights(vectors, often, 3)).all()
    assert (vectors @ weights).argmax(1).tolist() == [0, 1]
    assert not weights[:, 2].any()
