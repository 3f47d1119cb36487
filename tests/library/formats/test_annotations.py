"""Annotations are read rightly or refused by name. They never teach something else in silence."""

import json

import pytest

from spanwatch.errors import SpanwatchError
from spanwatch.formats.labeled.offsets import look_shifted
from spanwatch.records import Span, TrainingRecord
from tests.library.formats.examples import json_lines, labeled, task

OSLO = {"start": 3, "end": 7, "text": "Oslo"}


@pytest.mark.parametrize(
    ("before", "counted"),
    [
        ("one\r\ntwo\r\n\r\nin ", 12),
        ("one\ntwo\n\nin ", 15),
        ("🎉\r\n🎉🎉 in ", 11),
        ("👩‍👩‍👦 at ", 5),
        ("हम सब मेले ", 9),
        ("e\u0301te\u0301 à ", 6),
    ],
)
def test_offsets_are_right_however_the_tool_counted(file, before, counted):
    text = f"{before}Bergen, at last"
    edges = {"start": counted, "end": counted + 6}
    records = [
        task(text, [edges | {"text": "Bergen", "labels": ["place"]}]),
        {"text": text, "label": [[*edges.values(), "place"]]},
        {"text": text, "spans": [edges | {"text": "Bergen", "label": "place"}]},
    ]
    for record in records:
        assert labeled(file("a.jsonl", json_lines(record))) == [(text, [("Bergen", "place")])]


def test_offsets_that_are_plausible_as_they_stand_are_not_moved(file):
    records = [
        {"text": "我们\r\n住在北京。", "label": [[6, 8, "x"]]},
        {"text": "é unhappy", "label": [[2, 4, "x"]]},
    ]
    assert [spans for _, spans in labeled(file("a.jsonl", json_lines(*records)))] == [
        [("北京", "x")],
        [("un", "x")],
    ]


def test_a_reviewed_record_follows_its_corrected_offsets(file):
    record = {"text": "in Oslo West", "snapshot": "s", "spans": [OSLO | {"end": 12, "label": "place"}]}
    assert labeled(file("a.jsonl", json_lines(record))) == [("in Oslo West", [("Oslo West", "place")])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", task("so in Oslo", [OSLO | {"labels": ["x"]}]), "3-7 does not hold the text"),
        ("a.jsonl", {"text": "so in Oslo", "spans": [OSLO | {"label": "x"}]}, "3-7 does not hold the text"),
        ("a.jsonl", task("in Oslo", [OSLO | {"choices": ["x"]}]), "a region has `choices`"),
        ("a.jsonl", task("in Oslo", [OSLO | {"hypertextlabels": ["x"]}]), "HyperText"),
        ("a.jsonl", task("in Oslo", [{"choices": ["happy"]}]), "no task has a region"),
        ("a.jsonl", {"text": "in Oslo", "label": [], "places": [OSLO]}, "`places` seems to hold annotations"),
        ("a.jsonl", {"text": "a", "answer": "accept", "_view_id": "classification"}, "asks for no spans"),
        ("a.jsonl", {"tokens": ["in", "Oslo"], "ner_tags": [0, 1]}, "`tag_names`"),
        ("a.jsonl", {"tokens": ["in", "Oslo"], "ner_tags": ["O"]}, "2 `tokens` and 1 `ner_tags`"),
        ("a.csv", 'text,places\nin Oslo,"[[3, 7, ""x""]]"\n', "`places` seems to hold annotations"),
        ("a.csv", "text,start,end,label\nin Oslo,3,7,place\n", "none of the columns 'start', 'end', 'label'"),
        ("a.csv", "tokens,tags\n['in' 'Oslo'],[0 1]\n", "`tag_names`"),
        ("a.csv", 'text,label\nin Oslo,"[[3, 7, place]]"\n', "`label` cell starts like a list of spans"),
    ],
)
def test_annotations_that_cannot_be_read_are_refused_by_name(file, name, content, message):
    with pytest.raises(SpanwatchError, match=f"{name}.*{message}"):
        labeled(file(name, content if isinstance(content, str) else json_lines(content)))


def test_what_nobody_annotated_is_left_out(file, caplog):
    done = {"text": "in Oslo", "annotation_id": 0, "label": [OSLO | {"labels": ["x"]}]}
    assert len(labeled(file("a.json", json.dumps([done, {"text": "in Rome", "annotation_id": None}])))) == 1
    assert labeled(file("b.csv", "text,spans\nnothing,[]\nin Rome,\n")) == [("nothing", [])]
    assert labeled(file("c.jsonl", json_lines({"text": "in Rome", "label": []}))) == []
    assert "a.json: left out line 1: not annotated in Label Studio" in caplog.text
    assert "b.csv: left out line 3: its `spans` cell is empty" in caplog.text
    assert "c.jsonl: left out line 1: it may not be annotated in doccano" in caplog.text


def test_a_taxonomy_is_a_label_and_a_note_on_a_span_is_none(file):
    regions = [OSLO | {"taxonomy": [["place", "city"]]}, OSLO | {"choices": ["sure"]}]
    assert labeled(file("a.jsonl", json_lines(task("in Oslo", regions)))) == [
        ("in Oslo", [("Oslo", "place/city")])
    ]


def test_numbered_tags_are_read_with_their_names(file):
    path = file("a.jsonl", json_lines({"tokens": ["in", "New", "York"], "ner_tags": [0, 1, 2]}))
    assert labeled(path, tag_names="O, B-place, I-place") == [("in New York", [("New York", "place")])]


def test_conll_with_a_header_and_with_a_column_for_nested_spans(file):
    assert labeled(file("a.tsv", "Word\tTag\nin\tO\nOslo\tB-x\n")) == [("in Oslo", [("Oslo", "x")])]
    path = file("b.tsv", "# source\n1\tReal\tB-org\tO\n2\tMadrid\tI-org\tB-place\n3\twon\tO\tO\n")
    assert labeled(path) == [("Real Madrid won", [("Real Madrid", "org"), ("Madrid", "place")])]


def test_markers_whose_lines_end_like_tags_are_no_conll(file):
    assert labeled(file("a.txt", "[Ann](who) has O\n[Bo](who) has O\n"))[0] == ("Ann has O", [("Ann", "who")])


def test_brat_by_either_file_or_by_folder(file, tmp_path, caplog):
    text = "Ann\r\nsaw north and south Oslo"
    notes = (
        "T1\tperson 0 3\tAnn\nT2\tplace 9 14;25 29\tnorth Oslo\nR1\tSaw Arg1:T1 Arg2:T2\n#1\tNote T1\tok\n"
    )
    paths = [file("a.txt", text), file("a.ann", notes), file("b.txt", "in Rome"), file("b.ann", "")]
    expected = [(text, [("Ann", "person"), ("north", "place"), ("Oslo", "place")])]
    for given in (paths, paths[0], paths[1], tmp_path):
        assert labeled(given) == expected
    assert "not annotated in brat" in caplog.text
    file("a.txt", "Then " + text)
    with pytest.raises(SpanwatchError, match="does not hold the text"):
        labeled(tmp_path)


@pytest.mark.parametrize("edges", ["3 7", "4 8"])
def test_brat_with_a_byte_order_mark_that_was_counted_or_not(file, edges):
    file("a.txt", "\ufeffin Oslo now")
    assert labeled(file("a.ann", f"T1\tplace {edges}\tOslo\n")) == [("in Oslo now", [("Oslo", "place")])]


def test_a_markdown_link_is_pointed_out_and_can_be_escaped(file, caplog):
    records = labeled(file("a.txt", "see [this](https://example.com)\nor \\[that\\](https://example.com)\n"))
    assert records[1] == ("or [that](https://example.com)", [])
    assert "a URL is the label of 1 of the spans" in caplog.text


def test_likely_typos_are_pointed_out(file, caplog):
    labeled(
        file(
            "a.txt",
            "[a](street) [b](street)\n[c](Street) [d](steret)\nat [e] (street)\n[f](line1) [g](line2)\n",
        )
    )
    assert len(caplog.messages) == 3
    assert "`Street` (1 of the spans) looks like `street` (2)" in caplog.messages[0]
    assert "`steret` (1 of the spans) looks like `street` (2)" in caplog.messages[1]
    assert "a.txt, line 3: `street` is in no marker" in caplog.messages[2]


@pytest.mark.parametrize(
    ("text", "start", "end", "shifted"),
    [
        ("we are in Bergen now", 11, 17, True),
        ("we are in Bergen now", 10, 15, True),
        ("we are in Bergen now", 9, 15, True),
        ("we are in Bergen now", 10, 16, False),
        ("MKKLLAVIGGAKEMKKLLAV", 3, 9, False),
        ("나는 서울에 간다", 3, 5, False),
    ],
)
def test_shifted_offsets_are_told_from_spans_that_cut_words_on_purpose(text, start, end, shifted):
    assert look_shifted([TrainingRecord(text, [Span(start, end, "x")])]) == shifted
