"""Teaching into a file, with no server and no browser."""

import errno
import json
import os
from itertools import islice

import pytest

from spanwatch import Model
from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.formats import read_training
from spanwatch.labeling.evaluation import score
from spanwatch.picking.sampling import key_of
from spanwatch.records import Span
from spanwatch_services.teaching.curves import running_curve
from spanwatch_services.teaching.example_file import ExampleFile
from spanwatch_services.teaching.examples import Example, Record
from spanwatch_services.teaching.file_source import FileSource
from spanwatch_services.teaching.session import Session
from spanwatch_services.web.responses import Refusal
from tests.services.examples import orders, trained, triples

TEXTS = ["rain in Oslo today", "rain in Bergen today", "snow in Tromsø tonight", "nothing to report"]
OSLO, BERGEN, TROMSO, NOTHING = map(key_of, TEXTS)
CITY = [(8, 12, "city")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "examples.jsonl"


def open_session(path, strings=TEXTS):
    records = {key_of(string): Record(string, id) for id, string in enumerate(strings)}
    return Session(FileSource("texts", records, ExampleFile(path), Model()))


def stored(path):
    return {str(each.string): [(s.start, s.end, s.label) for s in each.spans] for each in read_training(path)}


def test_an_example_is_on_disk_and_in_the_next_guess(path):
    session = open_session(path)
    assert session.open(BERGEN).guess == []
    session.save(OSLO, CITY, None)
    assert json.loads(path.read_text()) == {
        "id": 0,
        "text": TEXTS[0],
        "spans": [{"start": 8, "end": 12, "label": "city", "text": "Oslo"}],
    }
    assert [span.text for span in session.open(BERGEN).guess] == ["Bergen"]


def test_after_any_changes_the_model_is_that_of_the_file_and_a_restart_goes_on(path):
    session = open_session(path)
    session.save(OSLO, [(0, 4, "wrong")], None)
    session.save(NOTHING, [], None)
    session.save(OSLO, CITY, [(0, 4, "wrong")])
    session.save(BERGEN, [(8, 14, "city")], None)
    session.save(NOTHING, None, [])
    assert stored(path) == {TEXTS[0]: CITY, TEXTS[1]: [(8, 14, "city")]}
    model = Model()
    model.learn_batch(read_training(path))
    assert session.source.snapshot().id == model.snapshot().id
    restarted = open_session(path)
    assert restarted.progress() == session.progress()
    assert {view.key for view in iter(restarted.next, None)} == {TROMSO, NOTHING}


def test_the_curve_scores_the_random_records_with_a_model_that_learned_only_the_others(path):
    truth = {key_of(each["text"]): each for each in orders(300)}
    session = open_session(path, [each["text"] for each in truth.values()])
    taught = {True: [], False: []}
    for view in islice(iter(session.next, None), 24):
        session.save(view.key, triples(truth[view.key]), None)
        taught[view.reason == "random"].append(truth[view.key])
    assert len(taught[True]) == 6
    found = trained(taught[False]).label_batch([each["text"] for each in taught[True]])
    expected = score([[Span(*span) for span in triples(each)] for each in taught[True]], found)["f1"]
    restarted = open_session(path).source
    curve = restarted.curve(list(restarted.examples.values()))
    assert (curve[0], curve[-1]) == ((0, 0), (24, round(expected, 3)))
    assert 0 < expected < 1


def test_the_running_curve_scores_the_latest_guesses():
    wrong, right = (Example(Record(TEXTS[0]), CITY, guess) for guess in ([], CITY))
    curve = running_curve([wrong] + [right] * 20)
    assert (curve[:2], curve[-1]) == ([(1, 0), (2, 0.667)], (21, 1))


def test_skipped_records_return_only_on_request(path):
    session = open_session(path)
    session.save(session.next().key, [], None)
    assert len(list(iter(session.next, None))) == 3
    assert session.next(skipped_too=True)


def test_a_tab_does_not_replace_another_tabs_work(path):
    session = open_session(path)
    session.save(OSLO, CITY, None)
    assert session.save(OSLO, CITY, None) == CITY
    with pytest.raises(Refusal) as refusal:
        session.save(OSLO, [], None)
    assert refusal.value.body["saved"] == CITY
    assert stored(path) == {TEXTS[0]: CITY}


def test_lines_of_an_editor_and_of_a_second_process_are_kept(path):
    own = b'{"note": "mine", "guess": 7, "text": "fog in Paris", "spans": []}'
    path.write_bytes(b"\xef\xbb\xbf" + own + b"\r\n\r\n" + own)
    first, second = open_session(path), open_session(path)
    first.save(OSLO, CITY, None)
    second.save(NOTHING, [], None)
    first.save(TROMSO, [], None)
    assert path.read_bytes().splitlines()[:2] == [own, own]
    assert len(stored(path)) == first.progress().examples == 4


def test_a_file_that_is_not_examples_is_refused_and_untouched(path):
    path.write_text('{"text": "a", "spans": []}\n{"text": "b"}\n')
    with pytest.raises(SpanwatchError, match=r"line 2: the record has no `spans`"):
        open_session(path)


@pytest.mark.parametrize(
    "spans", [[(0, 99, "a")], [(3, 3, "a")], [(0, 7, "a"), (5, 12, "b")], [(0, 4, " ")], [(0, 4, "a\nb")]]
)
def test_spans_that_training_would_refuse_are_not_saved(path, spans):
    with pytest.raises(BadRecord):
        open_session(path).save(OSLO, spans, None)
    assert not path.exists()


def test_a_full_disk_changes_neither_the_file_nor_the_model(path, monkeypatch):
    session = open_session(path)
    session.save(OSLO, CITY, None)
    before = path.read_bytes(), session.source.snapshot().id, session.progress()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SpanwatchError, match="No space left"):
        session.save(NOTHING, [], None)
    session.source.refresh()
    assert (path.read_bytes(), session.source.snapshot().id, session.progress()) == before
    assert list(path.parent.iterdir()) == [path]


def test_search_takes_its_text_literally_in_any_case(path):
    session = open_session(path)
    session.save(TROMSO, [], None)
    assert [(found.key, found.is_taught) for found in session.search("TROMSØ")] == [(TROMSO, True)]
    assert session.search(".*(") == []


def test_a_list_of_symbols_is_taught_by_symbol(path):
    session = open_session(path, [["a b", "c"]])
    view = session.next()
    assert [(token.start, token.text) for token in view.tokens] == [(0, "a b"), (1, "c")]
    session.save(view.key, [(1, 2, "x")], None)
    assert stored(path) == {"['a b', 'c']": [(1, 2, "x")]}
