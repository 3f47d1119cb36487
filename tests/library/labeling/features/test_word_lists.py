"""Word lists: marking by themselves, canonical values, and what examples change."""

import json
import random

import pytest

from spanwatch import Model, SpanwatchError
from spanwatch.records import UnlabeledRecord

CITIES = {"Dallas": ["DFW", "Big D"], "New York": ["NYC"], "York": [], "São Paulo": [], "Reading": []}


def found(model, text):
    return [(span.label, span.text, span.value) for span in model.label(text)]


def example(before, marked, after="", label="city"):
    return before + marked + after, [(len(before), len(before) + len(marked), label)]


def test_a_list_marks_by_itself_and_gives_canonical_values():
    model = Model(lists={"city": CITIES})
    assert found(model, "From dfw to NEW  YORK, York or Sa\u0303o Paulo's") == [
        ("city", "dfw", "Dallas"),
        ("city", "NEW  YORK", "New York"),
        ("city", "York", "York"),
        ("city", "Sa\u0303o Paulo", "São Paulo"),
    ]
    assert found(model, "Yorkshire, DFW2, 2DFW, New Jersey") == []
    assert model.label_batch(["", ["york"], "York"], confidence=True)[2][0].confidence == 1
    assert Model.from_bytes(model.to_bytes()).label("DFW") == model.label("DFW")


def test_a_short_code_matches_only_in_capitals():
    model = Model(lists={"state": {"Indiana": ["IN"], "Oregon": ["OR"]}})
    assert found(model, "in Gary, IN or nearby") == [("state", "IN", "Indiana")]


def test_an_alias_of_two_values_has_none_and_a_value_beats_an_alias():
    model = Model(
        lists={"city": {"Portland OR": ["Portland", "Salem"], "Portland ME": ["Portland"], "Salem": []}}
    )
    assert found(model, "Portland, Salem") == [("city", "Portland", None), ("city", "Salem", "Salem")]


def test_entries_that_differ_only_in_case_keep_their_own_values():
    model = Model(
        lists={"unit": {"tablespoon": ["T", "Tb sp"], "teaspoon": ["t", "tb sp"], "Mb": [], "MB": []}}
    )
    _, spans = model.label_batch(["😀 first", "1 T, 2 t, Tb sp, TB SP, MB, Mb"])
    assert [span.value for span in spans] == ["tablespoon", "teaspoon", "tablespoon", None, "MB", "Mb"]


def test_json_has_the_value_unless_text_is_left_out():
    snapshot = Model(lists={"city": {'Dallas "TX"': ["DFW"]}}, rules={"n": "[0-9]"}).snapshot()
    records = [UnlabeledRecord("1 DFW", b'{"id":1}')]
    spans = json.loads(snapshot.label_records(records).lines)["spans"]
    assert [span.get("value") for span in spans] == [None, 'Dallas "TX"']
    assert b"Dallas" not in snapshot.label_records(records, text=False).lines


def test_examples_of_other_labels_leave_a_list_marking():
    model = Model(lists={"city": CITIES})
    model.learn_batch(example("leave Dallas on ", day, label="day") for day in ["Monday", "Friday"] * 30)
    assert found(model, "leave NYC on Monday") == [("city", "NYC", "New York"), ("day", "Monday", None)]


def test_a_first_example_does_not_silence_the_list():
    model = Model(lists={"city": CITIES})
    model.learn(*example("fly to ", "Dallas"))
    assert ("city", "New York", "New York") in found(model, "New York is far")


def test_a_model_of_few_examples_does_not_overrule_another_labels_list():
    model = Model(lists={"city": CITIES, "airline": ["Iberia"]})
    model.learn_batch(example("fly ", city) for city in ["Dallas", "York", "NYC"])
    assert found(model, "fly Iberia") == [("airline", "Iberia", "Iberia")]


def test_examples_teach_where_not_to_trust_a_list_and_what_it_lacks():
    model = Model(lists={"city": CITIES})
    for city in ["Dallas", "York", "Oslo", "NYC", "Lima", "Reading"] * 8:
        model.learn(*example("fly to ", city, " today"))
        model.learn("I am reading a book", [])
    assert found(model, "I am reading a book") == []
    assert found(model, "fly to Big D today") == [("city", "Big D", "Dallas")]
    assert found(model, "fly to Quito today") == [("city", "Quito", None)]


@pytest.mark.parametrize("seed", range(10))
def test_matches_are_leftmost_longest(seed):
    rng = random.Random(seed)
    phrases = {" ".join(rng.choices("abc", k=rng.randint(1, 4))) for _ in range(6)}
    words, expected, at = rng.choices("abc", k=60), [], 0
    while at < len(words):
        size = max((n for n in range(1, 5) if " ".join(words[at : at + n]) in phrases), default=0)
        if size:
            expected.append((2 * at, " ".join(words[at : at + size])))
        at += max(size, 1)
    spans = Model(lists={"x": phrases}).label(" ".join(words))
    assert [(span.start, span.text) for span in spans] == expected


def test_a_chars_model_finds_entries_inside_a_run_of_letters():
    assert found(Model("chars", lists={"site": ["GAATTC"]}), "ttgaattcaa") == [("site", "gaattc", "GAATTC")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"Dallas\tDFW\nWashington, D.C.\n"),
        ("a.tsv", b"\xef\xbb\xbf Dallas \tDFW\t\r\n\r\nWashington, D.C.\t\t"),
        ("a.csv", b'Dallas, DFW\n"Washington, D.C.",\n'),
        ("a.txt", b'"Dallas"\tDFW\n"Washington, D.C."\n'),
        ("a.csv", b"sep=;\nDallas;DFW\nWashington, D.C.;\n"),
        ("a.CSV", b"Dallas;DFW\rWashington, D.C.;\r"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    model = Model(lists=[("city", tmp_path / name), ("city", ["Oslo"])])
    assert [span.value for span in model.label("DFW, Washington, D.C., Oslo")] == [
        "Dallas",
        "Washington, D.C.",
        "Oslo",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (b"Oslo\nS\xe3o Paulo\n", "line 2.*UTF-8"),
        ("Oslo".encode("utf-16"), "UTF-16"),
        (b'Oslo\n"Lima\n', "line 2: a quoted cell"),
        (b"x" * 201, "over 200 characters"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(SpanwatchError, match=message):
        Model(lists={"city": tmp_path / "a.csv"})


def test_json_is_refused_since_it_would_match_nothing(tmp_path):
    (tmp_path / "a.json").write_text('["Oslo", "Lima"]')
    with pytest.raises(SpanwatchError, match="is JSON"):
        Model(lists={"city": tmp_path / "a.json"})
