import inspect
from datetime import UTC, datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spanwatch
from spanwatch import BadRecord, LogParser, Masker, Model, SpanwatchError, tables
from spanwatch.formats import read_documents
from spanwatch.parsing.data_frames import table_rows
from tests.library.events.streams import background, planted

TAUGHT = [(f"ship to {city} now", [(8, 8 + len(city), "city")]) for city in ("Oslo", "Rome", "Bergen")]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def make(request):
    return request.param


@pytest.fixture(scope="module")
def model():
    model = Model()
    model.learn_batch(TAUGHT)
    return model


def test_a_table_of_spans_is_of_the_same_library_and_nulls_have_none(make, model):
    table = make({"key": ["a", "b", "c"], "body": [None, "now", "ship to Lima now"]})
    spans = tables.label(table, model, text_field="body", id_field="key")
    assert type(spans) is type(table)
    assert table_rows(spans) == [
        {"row": 2, "key": "c", "start": 8, "end": 12, "label": "city", "text": "Lima"}
    ]
    empty = nw.from_native(tables.label(make({"text": ["now"]}), model, confidence=True))
    assert (len(empty), empty.columns) == (0, ["row", "start", "end", "label", "text", "confidence"])
    with pytest.raises(SpanwatchError, match="no column is named 'text'; choose one of 'key', 'body'"):
        tables.label(table, model)


def test_the_canonical_value_of_a_word_list_is_a_column(make):
    model = Model(lists={"city": {"OSL": ["Oslo"]}})
    model.learn_batch(TAUGHT)
    spans = tables.label(make({"text": ["ship to Oslo now", "ship to Rome now"]}), model)
    assert [row["value"] for row in table_rows(spans)] == ["OSL", None]


def test_whatever_takes_strings_takes_the_rows_of_a_table_and_not_its_column_names(make, model):
    texts = ["ship to Lima now", "", "mail ann@example.com"]
    table = make({"body": [texts[0], None, texts[2]]})
    for given in (table, table["body"], make({"id": [1, 2, 3], "text": texts})):
        assert model.label_batch(given) == model.label_batch(texts)
        assert Masker().mask_batch(given) == Masker().mask_batch(texts)
        assert LogParser().parse(given) == LogParser().parse(texts)
    with pytest.raises(TypeError, match="no column `text`"):
        model.label_batch(make({"a": texts, "b": texts}))


def test_training_from_a_table_leaves_out_what_was_not_annotated(make, model, caplog):
    spans = [[dict(zip(("start", "end", "label"), each[0], strict=True))] for _, each in TAUGHT]
    texts = [*(text for text, _ in TAUGHT), "ship to Lima now"]
    named, plain = Model(), Model()
    records = tables.training_records(
        make({"a": texts, "b": [*spans, None]}), text_field="a", spans_field="b"
    )
    assert named.learn_batch(records) == []
    assert "not annotated: 1 of 4" in caplog.text
    assert [index for index, _ in plain.learn_batch(make({"text": texts, "spans": [*spans, None]}))] == [3]
    assert named.counts_digest() == plain.counts_digest() == model.counts_digest()
    with pytest.raises(SpanwatchError, match="would only teach"):
        tables.training_records(make({"text": texts, "city": texts}))


def test_documents_with_named_columns_zones_and_nulls(make, caplog):
    local = [datetime(2024, 3, 7, 10, 5), None, datetime(2024, 3, 7, 10, 6)]
    table = make({"body": ["a", "b", None], "at": local, "user": [7, None, 8], "code": ["x", "y", "z"]})
    options = {"text_field": "body", "time_field": "at", "author_field": "user", "watch": "code"}
    assert tables.documents(table, timezone="Europe/Oslo", **options) == [
        spanwatch.Document("a", 1709802300.0, 0, author="7", watched={"code": "x"})
    ]
    assert "no text or no time: 2 of 3" in caplog.text
    dated = tables.documents(make({"text": ["a", "b"], "time": ["07/03/2024 09:05", "13/03/2024"]}))
    assert dated[0].time == 1709802300
    with pytest.raises(BadRecord, match="row 0: the time"):
        tables.documents(make({"text": ["a"], "time": ["soon"]}))


def test_stories_and_alerts_name_their_rows(make):
    documents = background(30) + planted(20, "the printer is on fire", 25)
    times = [datetime.fromtimestamp(each.time, UTC) for each in documents]
    table = make({"body": [each.text for each in documents], "time": times})
    names = list(range(len(documents)))
    if isinstance(table, pd.DataFrame):
        table.index = names = [f"r{number}" for number in names]
    [story] = table_rows(tables.find_stories(table, "1d", text_field="body"))
    [alert] = table_rows(tables.detect_events(table, "1d", text_field="body"))
    assert "printer is on fire" in story["phrase"]
    assert story["rows"] == names[-25:]
    assert set() < set(alert["rows"]) < set(story["rows"])
    assert alert["start"] == story["onset"] == times[-1].replace(hour=0, minute=0, second=0, microsecond=0)
    assert len(tables.find_stories(table, "1d", text_field="body", mute="printer is on fire")) == 0


def test_every_column_is_masked_and_the_others_keep_their_types(make):
    when = datetime(2024, 3, 7, 9, 5)
    columns = {"text": ["mail ann@example.com", None], "phone": [4155550132, None], "at": [when, None]}
    table = make(columns | {"count": [1, 2], "spans": ["bob@example.com", "x"]})
    assert table_rows(tables.mask(table)) == [
        {"text": "mail <email>", "phone": "<phone>", "at": when, "count": 1, "spans": "<email>"},
        {"text": None, "phone": None, "at": None, "count": 2, "spans": "x"},
    ]
    assert table_rows(table)[0]["text"] == "mail ann@example.com"


def test_the_names_of_columns_are_masked(make):
    table = make({"text": ["a"], "ann@example.com": [1], "bob@example.com": ["ann@example.com"]})
    assert table_rows(tables.mask(table)) == [{"text": "a", "<email>": 1, "<email> 2": "<email>"}]


def test_the_index_and_the_columns_of_a_pivot_table_are_masked():
    visits = pd.DataFrame({"phone": [5550143], "day": [3], "ip": ["203.0.113.9"], "hits": [2]})
    masked = tables.mask(visits.pivot(index=["phone", "day"], columns="ip", values=["hits"]))
    assert masked.to_dict() == {"('hits', '<ip>')": {("<phone>", 3): 2}}
    named = pd.DataFrame({"text": ["Mr Lee"]}, index=pd.Index(["Lee"], name="last_name"))
    assert table_rows(tables.mask(named).reset_index()) == [{"last_name": "<name>", "text": "Mr <name>"}]
    assert list(named.index) == ["Lee"]


def test_parsed_logs_have_a_row_for_each_row(make):
    lines = ["2024-03-07 09:05:00 WARN retry 2 of 5", None, "retry 3 of 5"]
    first, null, last = table_rows(tables.parse_logs(make({"text": lines})))
    assert (first["time"], first["level"]) == (datetime(2024, 3, 7, 9, 5, tzinfo=UTC), "WARN")
    assert first["template"] == last["template"] == "retry <*> of <*>"
    assert [span["text"] for span in last["spans"]] == ["3", "5"]
    assert null["template"] is null["time"] is last["time"] is None


def test_pandas_keeps_an_index_with_repeated_labels():
    table = pd.DataFrame({"text": ["a@example.com", "up 1"]}, index=["x", "x"])
    assert tables.mask(table).to_dict("split")["data"] == [["<email>"], ["up 1"]]
    assert list(tables.parse_logs(table).index) == list(tables.mask(table).index) == ["x", "x"]


def test_the_other_shapes_that_pandas_gives(model):
    texts = pd.Series(["ship to Lima now"])
    assert model.label_batch(texts.unique()) == model.label_batch(texts)
    timed = pd.DataFrame({"text": ["a"]}, index=pd.DatetimeIndex(["2024-03-07 09:05"], name="time"))
    assert tables.documents(timed)[0].time == 1709802300
    [record] = tables.training_records(pd.DataFrame({"text": ["ab"], "spans": [[(*np.arange(2), "x")]]}))
    assert record.spans == [spanwatch.Span(0, 1, "x")]
    unnamed = pd.DataFrame([[1, "ann@example.com", ["bob@example.com"]]])
    assert tables.mask(unnamed).to_numpy().tolist() == [[1, "<email>", '["<email>"]']]
    assert Masker().mask_records(pd.DataFrame({"text": ["ann@example.com"]}))[0]["text"] == "<email>"


@pytest.mark.parametrize(
    ("function", "option"),
    [
        (spanwatch.detect_events, "half_life"),
        (spanwatch.Detector, "history"),
        (spanwatch.find_stories, "mute"),
        (spanwatch.cross_validate, "tokens"),
        (tables.find_stories, "timezone"),
        (tables.detect_events, "false_alerts"),
        (read_documents, "encoding"),
    ],
)
def test_help_shows_every_option_with_its_type(function, option):
    parameters = inspect.signature(function).parameters
    assert parameters[option].annotation is not inspect.Parameter.empty
    assert all(each.kind is not each.VAR_KEYWORD for each in parameters.values())


def test_a_path_in_place_of_a_model_is_explained():
    with pytest.raises(TypeError, match=r"Model\.load"):
        tables.label(pa.table({"text": ["a"]}), "x.model")
