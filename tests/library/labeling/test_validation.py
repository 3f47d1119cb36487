import pytest

from spanwatch import BadRecord, SpanwatchError, cross_validate, evaluate
from tests.library.labeling.examples import orders, trained


def test_evaluate_counts_spans_that_are_right_in_all():
    model = trained([("to Oslo", [(3, 7, "city")])])
    figures = evaluate(model, [("to Oslo", [(3, 7, "city")]), ("to Oslo", [(0, 2, "word"), (3, 7, "city")])])
    assert (figures["precision"], figures["recall"], figures["f1"]) == (1, 2 / 3, 0.8)
    with pytest.raises(BadRecord, match="record 0: the span 3-9"):
        evaluate(model, [("to Oslo", [(3, 9, "city")])])


def test_cross_validation_scores_each_record_once():
    figures = cross_validate(orders(120), folds=3)
    assert (figures["records"], len(figures["folds"])) == (120, 3)
    assert figures["f1"] > 0.6
    with pytest.raises(SpanwatchError, match="from 2 to the 2 distinct records"):
        cross_validate(orders(2))


def test_no_record_is_scored_by_a_model_that_learned_a_copy_of_it():
    records = [(word, [(0, 1, word)]) for word in "abcd"] * 10
    assert cross_validate(records, folds=2)["f1"] == 0
