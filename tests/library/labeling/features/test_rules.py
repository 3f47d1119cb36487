"""Rules: what they mark, what they displace, and that none can take long."""

import re

import pytest

from spanwatch import Model, SpanwatchError


def found(model, text):
    return [(span.label, span.text) for span in model.label(text)]


def test_offsets_count_code_points_and_may_cut_a_token():
    model = Model(rules=[("order", "ORD-[0-9]{3}"), ("user", r"user=(?P<span>\pL*)")])
    assert found(model, "é😀 ORD-12345 user=Zoë user= x") == [("order", "ORD-123"), ("user", "Zoë")]
    assert model.label_batch(["", ["ORD-123"], "x"]) == [[], [], []]
    assert model.label("ORD-123", confidence=True)[0].confidence == 1


def test_a_rule_holds_whatever_was_taught_and_displaces_only_what_conflicts():
    model = Model(rules={"zip": "[0-9]{5}"})
    for number in range(50):
        model.learn(f"to Oak St {10000 + number} now", [(3, 15, "address")])
    assert found(model, "to Oak St 99999 now") == [("address", "Oak St 99999"), ("zip", "99999")]
    model.set_rules({"crossing": "99999 now"})
    assert found(model, "to Oak St 99999 now") == [("crossing", "99999 now")]
    model.set_rules({"address": "Oak St"})
    assert found(Model.from_bytes(model.to_bytes()), "to Oak St 99999 now") == [("address", "Oak St")]


def test_an_earlier_rule_beats_a_later_one_and_both_beat_a_list():
    model = Model(rules=[("a", "one two"), ("b", "two three|four five")], lists={"c": ["five six"]})
    assert found(model, "one two three four five six") == [("a", "one two"), ("b", "four five")]


@pytest.mark.parametrize("large", [[], [r"\pL{150}"] * 8], ids=["one set", "too large for one set"])
def test_each_of_many_rules_finds_its_own_texts(large):
    patterns = ["^a", "b$", r"\bc\b", "(?i)É", r"(?m)^d", *large]
    model = Model(rules=[(f"r{number}", pattern) for number, pattern in enumerate(patterns)])
    spans = model.label_batch(["a c b", "ba cc", "é", "", "x\nd"])
    assert [[span.label for span in each] for each in spans] == [["r0", "r2", "r1"], [], ["r3"], [], ["r4"]]


def test_the_published_estimator_takes_rules():
    model = Model(paper=True, rules={"n": "[0-9]+"})
    model.learn_batch([("a 1 b", [(0, 1, "letter")])] * 5)
    assert ("n", "1") in found(model, "a 1 b")


def test_a_long_text_has_the_matches_that_re_finds():
    text = "".join(f"é{'x' * (n * n % 3_001)} id-{n}{'7' * (n % 900)}." for n in range(400))
    spans = Model(rules={"id": r"\bid-[0-9]+"}).label(text)
    assert [(span.start, span.end) for span in spans] == [m.span() for m in re.finditer(r"id-[0-9]+", text)]


@pytest.mark.parametrize(
    ("pattern", "matches"), [("(a+)+b", 0), ("(a|aa)*c$", 0), ("a*b|a", 30_000), ("b*", 0)]
)
def test_patterns_that_make_other_engines_hang(pattern, matches):
    assert len(Model(rules={"x": pattern}).label("a" * 30_000)) == matches


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"x": "(a"}, "rule for 'x'.*missing \\)"),
        ({"x": "(?<=a)b"}, "no lookaround"),
        ({"x": r"(a)\1"}, "backreferences"),
        ({"x": "(a{1000}){1000}"}, "rule for 'x'"),
        ({"x": ""}, "not empty"),
        ({" ": "a"}, "a label must be"),
        (["x=a"], "by label"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rules, message):
    with pytest.raises(SpanwatchError, match=message):
        Model(rules=rules)
