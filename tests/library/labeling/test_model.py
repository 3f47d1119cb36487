import doctest
import json
import pickle
import random
from itertools import combinations, islice

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.data.texts import nested
from spanwatch import BadRecord, Model, Span, SpanwatchError, TrainingRecord, evaluate, limits
from spanwatch.labeling import model as model_module
from spanwatch.labeling.evaluation import score
from spanwatch.records import UnlabeledRecord
from tests.library.labeling.examples import dna, f1, marks, orders, trained

ORDERS = orders(1500)
STRINGS = st.text() | st.lists(st.text(max_size=3)) | st.sampled_from([record.string for record in ORDERS])


@pytest.fixture(scope="module", params=["default", "paper", "chars", "one record", "empty"])
def model(request):
    records = ORDERS[: {"one record": 1, "empty": 0}.get(request.param, 300)]
    return trained(
        records, paper=request.param == "paper", tokens="chars" if request.param == "chars" else "words"
    )


def test_the_docstring_example():
    assert doctest.testmod(model_module) == (0, 3)


@given(st.lists(STRINGS, max_size=5))
def test_any_string_gets_valid_spans(model, strings):
    batch = model.label_batch(strings, confidence=True)
    assert batch == [model.label(string, confidence=True) for string in strings]
    for string, spans in zip(strings, batch, strict=True):
        assert marks(spans) == marks(model.label(string))
        for span in spans:
            assert 0 <= span.start < span.end <= len(string)
            assert (span.text if isinstance(string, str) else span.symbols) == string[span.start : span.end]
            assert 0 <= span.confidence <= 1
        for a, b in combinations(spans, 2):
            assert a.end <= b.start or a.start <= b.start < b.end <= a.end


@pytest.fixture(scope="module")
def marks_everything():
    model = Model(tokens="chars")
    for size in list(range(1, 9)) * 5:
        for string in ("x" * size, ["x"] * size):
            model.learn(string, [(0, size, 'all "é"\\'), (size - 1, size, "last")])
    return model.snapshot()


@given(st.lists(STRINGS, max_size=4), st.booleans(), st.booleans())
def test_labeled_records_equal_the_library_s_spans(marks_everything, strings, confidence, text):
    records = [UnlabeledRecord(string, b'{"n": 1.10}') for string in strings]
    labeled = marks_everything.label_records(records, confidence, text=text)
    expected = marks_everything.label_batch(strings, confidence)
    assert labeled.lines == b"".join(value + b"\n" for value in labeled)
    for value, spans in zip(labeled, expected, strict=True):
        shown = spans if text else [msgspec.structs.replace(span, text=None, symbols=None) for span in spans]
        assert value.startswith(b'{"n": 1.10,')
        assert json.loads(value) == {
            "n": 1.1,
            "snapshot": marks_everything.id,
            "spans": msgspec.to_builtins(shown),
        }
    if confidence:
        lowest = [min((span.confidence for span in spans), default=1) for spans in expected]
        assert labeled.lowest_confidence.tolist() == lowest


def test_fields_and_template():
    model = Model()
    for string, spans in [
        ("to 12 Oak now", [(3, 9, "at"), (3, 5, "n")]),
        (["a", "b", "c"], [(1, 2, "n")]),
    ] * 5:
        model.learn(string, spans)
    records = [UnlabeledRecord("to 12 Oak now", b'{"id":1}'), UnlabeledRecord(["a", "b", "c"], b'{"id":2}')]
    labeled = model.snapshot().label_records(records, fields=True)
    text, symbols = map(json.loads, labeled)
    assert (text["fields"], text["template"]) == ({"at": ["12 Oak"], "n": ["12"]}, "to <at> now")
    assert (symbols["fields"], symbols["template"]) == ({"n": [["b"]]}, ["a", "<n>", "c"])
    assert labeled.span_counts() == {"at": 1, "n": 2}
    unseen = model.snapshot().label_records([UnlabeledRecord("to Elm", b'{"id":3}')])
    assert (unseen.tokens, unseen.unseen_tokens) == (2, 1)


def test_it_learns_nested_spans_and_knows_how_well():
    model, test = trained(ORDERS), orders(1000, seed=1)
    assert f1(model, test) > 0.93 > f1(trained(ORDERS, paper=True), test) > 0.5
    assert model.summary()["running"]["f1"] == pytest.approx(f1(model, test), abs=0.05)
    assert 0.4 < trained(ORDERS, paper=True).summary()["running"]["f1"] < 0.93


def test_confidence_is_calibrated():
    model, test = trained(ORDERS[:200]), orders(1500, seed=1)
    found = zip(model.label_batch([record.string for record in test], confidence=True), test, strict=True)
    pairs = [(s.confidence, marks([s])[0] in marks(record.spans)) for spans, record in found for s in spans]
    claimed, right = np.array(pairs).T
    assert np.abs(np.bincount((claimed * 9.99).astype(int), claimed - right)).sum() / len(pairs) < 0.05
    assert claimed[right == 0].mean() < claimed[right == 1].mean() - 0.2


def test_confidence_allows_for_words_that_are_new_to_a_label():
    """A name is a span if it was taught as one before, and else 60% of the time."""
    rng, model = random.Random(0), Model()

    def new_name():
        return "".join(rng.choices("abcdefgh", k=9))

    known = [new_name() for _ in range(10)]
    for _ in range(3000):
        is_known = rng.random() < 0.7
        model.learn(
            f"ask {rng.choice(known) if is_known else new_name()} now",
            [(4, 13, "name")] * (is_known or rng.random() < 0.6),
        )
    old, new = (
        [
            s.confidence
            for spans in model.label_batch([f"ask {name} now" for name in names], True)
            for s in spans
        ]
        for names in (known, [new_name() for _ in range(300)])
    )
    assert min(old) > 0.95
    assert np.mean(new) == pytest.approx(0.6, abs=0.07)


def test_confidence_learns_from_every_span_where_they_are_rare():
    model = trained([TrainingRecord("nothing here " * 5, [])] * 20_000 + ORDERS[:20])
    for record in ORDERS[:8]:
        model._state.rehearsal.schedule["shift"] = 0  # The fit waits out a shift, which this is too.
        before = model._state.stats.calibration.copy()
        model.learn_batch([record])
        assert (model._state.stats.calibration != before).any()


def test_input_sorted_by_label_costs_little():
    test, by_label = (
        orders(500, seed=1),
        sorted(ORDERS, key=lambda record: [span.label for span in record.spans]),
    )
    assert f1(trained(by_label), test) > f1(trained(ORDERS), test) - 0.02


@pytest.mark.parametrize(("length", "step"), [(100_000, 1), (3_000, 20)])
@pytest.mark.slow
def test_dna_is_learned_from_longer_contexts_and_no_record_undoes_that(length, step):
    model, records = Model(tokens="chars"), dna(6 * step, length, seed=2)
    test = records[: 2 * step]
    for at in range(2 * step, len(records), step):
        model.learn_batch(records[at : at + step])
        found = model.label_batch([record.string for record in test])
        assert score([record.spans for record in test], found)["overlap"] > 0.8


@pytest.mark.parametrize(("depth", "taught"), [(12, 500), (16, 1000), (32, 300)])
def test_deep_nesting_is_learned(depth, taught):
    records = list(islice(nested(depth, seed=1), taught + 100))
    assert f1(trained(records[:taught]), records[taught:]) > 0.93


def test_adjacent_spans_of_one_label_stay_apart():
    model = Model()
    for _ in range(5):
        model.learn("red blue green", [(0, 3, "color"), (4, 8, "color"), (9, 14, "color")])
    assert [span.text for span in model.label("blue red")] == ["blue", "red"]


def test_a_nesting_that_was_never_taught_is_not_found():
    model = Model()
    for n in range(10, 20):
        model.learn(f"from 10.0.{n} port 4{n}", [(5, 21, "peer"), (5, 12, "ip"), (18, 21, "port")])
        model.learn(f"from 10.0.{n}", [(5, 12, "ip")])
    assert marks(model.label("from 10.0.77 port 477")) == [(5, 21, "peer"), (5, 12, "ip"), (18, 21, "port")]


def test_edges_inside_a_token_move_outward_and_are_counted():
    inside, whole = Model(), Model()
    inside.learn("ship to Oslo now", [{"start": 9, "end": 11, "label": "city"}, Span(7, 13, "city")][::-1])
    whole.learn("ship to Oslo now", [(np.int64(8), 12, "city")])
    assert inside.counts_digest() == whole.counts_digest()
    inside.learn("ship to Oslo now", [(9, 11, "city")])
    assert (inside.summary()["moved_edges"], whole.summary()["moved_edges"]) == (2, 0)


@pytest.mark.parametrize(
    ("text", "spans", "reason", "words"),
    [
        ("a b c", [(0, 6, "x")], "span_out_of_range", "0..6"),
        ("a b c", [(-1, 1, "x")], "span_out_of_range", "-1..1"),
        ("a b c", [(0, 10**30, "x")], "span_out_of_range", "length 5"),
        ("", [(0, 1, "x")], "span_out_of_range", "length 0"),
        ("a b c", [(2, 2, "x")], "empty_span", "2..2"),
        ("a b c", [(3, 2, "x")], "empty_span", "3..2"),
        ("a b c", [(1, 2, "x")], "empty_span", "only spaces"),
        ("a b c", [(2, 5, "y"), (0, 3, "x")], "crossing_spans", "0..3 and 2..5"),
        ("abcd", [(0, 2, "x"), (2, 4, "y")], "spans_share_token", "chars"),
        ("a " * 40, [(0, 2 * n + 1, "x") for n in range(33)], "nested_too_deep", "32"),
        ("M" * 300, [(100, 120, "helix")], "edge_inside_word", "chars"),
        (float("nan"), [], "wrong_type", "not float"),
        ("a", [(0, 1, "")], "bad_label", "printable"),
        ("a", [(0, 1, "\x1b[2J")], "bad_label", "printable"),
        ("a", [(0.5, 1, "x")], "wrong_type", "whole-number"),
        ("a " * 1001, [(2 * n, 2 * n + 1, f"x{n}") for n in range(1001)], "too_many_labels", "1000"),
        ("a" * (limits.MAX_LENGTH + 1), [], "too_large", "2,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_is_refused_by_name_and_leaves_no_trace(text, spans, reason, words):
    model = Model()
    with pytest.raises(BadRecord, match=words) as caught:
        model.learn(text, spans)
    assert caught.value.reason == reason
    assert model.to_bytes() == Model().to_bytes()


def test_records_come_in_the_forms_that_a_notebook_has():
    forms = [
        ("to Oslo", [(3.0, np.int64(7), "city")]),
        {"text": "to Oslo", "spans": [{"start": 3, "end": 7, "label": "city"}]},
        "not a record",
        TrainingRecord("to Oslo", [(3, 7, "city")]),
    ]
    model = Model(window=np.int64(100))
    assert [(index, error.reason) for index, error in model.learn_batch(iter(forms))] == [(2, "wrong_type")]
    assert (
        model.counts_digest()
        == trained([TrainingRecord("to Oslo", [Span(3, 7, "city")])] * 3).counts_digest()
    )
    with pytest.raises(BadRecord, match=r"string 1: .* not NoneType"):
        model.label_batch(np.array(["to Oslo", None]))


def test_characters_are_the_same_as_a_text_or_as_a_list():
    *training, test = dna(3, 20_000)
    model = trained(training, tokens="chars")
    letters = np.array(list(test.string))
    assert len(model.label(letters)) == pytest.approx(len(model.label(test.string)), abs=1) != 0


def test_a_batch_learns_all_but_its_bad_records():
    bad = TrainingRecord("a", [Span(0, 1, "new"), Span(0, 9, "x")])
    model = Model(window=40)
    assert [index for index, _ in model.learn_batch([bad, *ORDERS[:30], bad, *ORDERS[30:50]])] == [0, 31]
    assert model.to_bytes() == trained(ORDERS[:50], window=40).to_bytes()


def test_the_most_labels_and_the_deepest_nesting_work():
    names = [
        f"w{'abcdefghij'[n // 100]}{'abcdefghij'[n // 10 % 10]}{'abcdefghij'[n % 10]}" for n in range(1000)
    ]
    model = trained([TrainingRecord(f"see {name}", [Span(4, 8, name)]) for name in names] * 2)
    assert f1(model, [TrainingRecord(f"see {name}", [Span(4, 8, name)]) for name in names]) > 0.9
    deep = TrainingRecord(names[:32], [Span(0, end, f"level {end}") for end in range(32, 0, -1)])
    assert f1(trained([deep] * 3), [deep]) == 1


def test_a_person_can_see_what_was_learned():
    model = Model()
    for city in ["Oslo", "Oslo", "Rome", "Oslo", "Rome", "Bonn"]:
        model.learn(f"to {city} by next week", [(3, 7, "city"), (11, 20, "date")])
    city, date = model.summary(details=True)["details"].values()
    assert city == {
        "mean_length": 1,
        "length_deviation": 0,
        "words": ["Oslo", "Rome"],
        "followed_by": {"date": 6},
    }
    assert (date["mean_length"], sorted(date["words"]), date["followed_by"]) == (2, ["next", "week"], {})


@pytest.mark.parametrize("options", [{"tokens": "bytes"}, {"window": 1}, {"max_counters": 5}])
def test_bad_options_are_named(options):
    with pytest.raises(SpanwatchError, match=next(iter(options))):
        Model(**options)


def test_a_model_with_lists_and_rules_pickles_and_its_copy_learns_alone():
    model = Model(lists={"city": ["Oslo"]}, rules={"order": r"A-\d+"})
    model.learn("ship to Rome", [(0, 4, "verb")])
    copy = pickle.loads(pickle.dumps(model))
    spans = copy.label("ship A-17 to Oslo")
    assert spans == model.label("ship A-17 to Oslo")
    assert {span.label for span in spans} == {"verb", "order", "city"}
    copy.learn("call me", [])
    assert (model.records, copy.records) == (1, 2)


def test_records_that_a_batch_refuses_are_not_lost_in_silence(caplog):
    records = [("ship to Rome", [(8, 12, "city")]), "ship to [Oslo](city)", ("call", [(0, 9, "verb")])]
    assert [index for index, _ in Model().learn_batch(records, warn=False)] == [1, 2]
    with pytest.raises(BadRecord):
        Model().learn(*records[2])
    assert not caplog.messages
    Model().learn_batch(records)
    (message,) = caplog.messages
    assert message.startswith("records not learned: 2. The first is record 1: a text alone is no record")


def test_a_path_in_place_of_records_names_the_reader(tmp_path):
    with pytest.raises(TypeError, match="read_training"):
        Model().learn_batch("examples.txt")
    with pytest.raises(TypeError, match="read_training"):
        evaluate(Model(), tmp_path / "examples.txt")
