"""Recognizers as features."""

from spanwatch import Model
from spanwatch.labeling import Snapshot
from spanwatch.labeling.features import choice
from spanwatch.labeling.features.recognized import RecognizedValues, default_recognizers
from spanwatch.labeling.structure.roles import FIRST, LAST, MIDDLE, ONLY, ROLES
from spanwatch.recognizers import KINDS
from spanwatch.text.tokens import tokenize


def test_each_token_of_a_value_gets_its_kind_and_role():
    strings = ["at a@b.io 7", ["7"], "", "5 ms"]
    values = default_recognizers().annotate(strings, tokenize(strings))[:, 0].tolist()
    assert [value and (KINDS[value // ROLES - 1].name, value % ROLES) for value in values] == [
        0,
        *(("email", role) for role in (FIRST, MIDDLE, MIDDLE, MIDDLE, LAST)),
        ("number", ONLY),
        0,
        ("duration", FIRST),
        ("duration", LAST),
    ]


def test_a_model_keeps_the_patterns_that_it_was_trained_with(monkeypatch):
    older = RecognizedValues(b'[["code","x[0-9]+",null]]')
    with monkeypatch.context() as patch:
        patch.setattr(choice, "default_recognizers", lambda: older)
        model = Model()
    model.learn("see x12", [(4, 7, "code")])
    stored = model.snapshot().to_bytes()

    (annotator,) = Snapshot.from_bytes(stored).extractor.annotators
    assert annotator.describe() == ["code"]
