import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch.errors import BadRecord
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing import Fields
from spanwatch.parsing.codecs import RawTextCodec
from spanwatch.parsing.json_object import MAX_JSON_DEPTH
from spanwatch.parsing.parser import MAX_RECORD_BYTES, Parser, encode
from spanwatch.records import Document, Span, TrainingRecord, UnlabeledRecord

PARSER = Parser()
EVERY_KIND = [PARSER.training, PARSER.unlabeled, PARSER.document]
SOUND = b'{"text": "secret", "time": 1700000000, "spans": []'

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
names = st.sampled_from(["spans", "input_spans", "snapshot", "fields", "template", "symbols", "id", "a", "é"])
strings = st.text() | st.lists(st.text())
layouts = st.sampled_from([Fields(), Fields(text="a.b", id="key", time="at", time_format="%d/%m/%Y")])


def raw(message):
    return RawTextCodec().decode([message])[0]


def reason(parse, value):
    with pytest.raises(BadRecord) as caught:
        parse(value)
    assert "secret" not in str(caught.value)
    return caught.value.reason


@pytest.mark.parametrize("parse", EVERY_KIND)
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, "tombstone"),
        (b"", "empty"),
        (b"secret words", "invalid_json"),
        (SOUND, "invalid_json"),
        (SOUND + b"} secret", "invalid_json"),
        (b'["secret"]', "not_an_object"),
        (SOUND + b', "other": "secret \xff"}', "invalid_utf8"),
        (SOUND + b', "other": "\xed\xa0\x80"}', "invalid_utf8"),
        ((SOUND + b"}").decode().encode("utf-16"), "invalid_utf8"),
        (rb'{"text": "secret \ud83d"}', "lone_surrogate"),
        (SOUND + rb', "other": "\udc00"}', "lone_surrogate"),
        (SOUND + b', "other": NaN}', "not_a_number"),
        (SOUND + b', "other": -Infinity}', "not_a_number"),
        pytest.param(SOUND + b', "other": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", "too_deep", id="deep"),
        (b"\0\0\0\0\x07" + SOUND + b"}", "schema_registry"),
        (b"\0\0\0\0\xe7" + SOUND + b"}", "schema_registry"),
        (b"\1" + bytes(range(200, 216)) + SOUND + b"}", "schema_registry"),
        (b'{"secret": 1}', "missing_text"),
        (b'{"text": null}', "missing_text"),
        (b'{"text": ["secret"]}', "wrong_type"),
        pytest.param(b" " * MAX_RECORD_BYTES + SOUND + b"}", "too_large", id="large"),
    ],
)
def test_bad_input_is_named_and_not_quoted(parse, value, expected):
    assert reason(parse, value) == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("", "missing_spans"),
        (', "spans": null', "missing_spans"),
        (', "spans": "secret"', "wrong_type"),
        (', "spans": [{"start": 0.5, "end": 1, "label": "a"}]', "wrong_type"),
        (', "spans": [{"start": true, "end": 1, "label": "a"}]', "wrong_type"),
        (', "spans": [{"start": "secret", "end": 1, "label": "a"}]', "wrong_type"),
        (', "spans": [{"start": 0, "end": 1}]', "wrong_type"),
        (', "spans": [], "retract": "secret"', "wrong_type"),
        (', "spans": [], "id": 1e999', "wrong_type"),
    ],
)
def test_bad_training_records(rest, expected):
    assert reason(PARSER.training, f'{{"text": "secret"{rest}}}'.encode()) == expected


def test_offsets_may_be_written_as_pandas_writes_them():
    value = b'{"text": "ab", "spans": [{"start": 0.0, "end": 2.0, "label": "a"}]}'
    assert PARSER.training(value).spans == [Span(0, 2, "a")]


def test_limits_are_exact():
    def nested(depth):
        return b'{"text": "\\"' + b"[" * 999 + b'", "a": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    assert PARSER.unlabeled(nested(MAX_JSON_DEPTH)).string.startswith('"[')
    assert reason(PARSER.unlabeled, nested(MAX_JSON_DEPTH + 1)) == "too_deep"
    assert len(PARSER.unlabeled(b'{"text": "%b"}' % (b"a" * MAX_LENGTH)).string) == MAX_LENGTH
    for parse in (PARSER.unlabeled, PARSER.training, lambda value: PARSER.unlabeled(raw(value))):
        assert reason(parse, b'{"text": "%b", "spans": []}' % (b"a" * (MAX_LENGTH + 1))) == "too_large"


def test_a_million_symbols_fit():
    spans = [Span(start, start + 5, "embedded") for start in range(0, 10**6, 10)]
    record = TrainingRecord(["s100"] * 10**6, spans)
    assert PARSER.training(encode(record)) == record


def test_other_fields_pass_through_to_the_byte():
    value = b'{ "n": 1.10, "big": 1e999, "text": "caf\\u00e9", "fields": {"a" : 1} }'
    assert PARSER.unlabeled(b"\xef\xbb\xbf" + value + b"\r\n") == UnlabeledRecord("café", value)
    renamed = Parser(adds_fields=True).unlabeled(value).body
    assert renamed == b'{"n":1.10,"big":1e999,"text":"caf\\u00e9","input_fields":{"a" : 1}}'


@pytest.mark.parametrize(
    ("value", "body"),
    [
        (rb'{"text": "spans", "spans": 1}', {"text": "spans", "input_spans": 1}),
        (rb'{"text": "spans", "sp\u0061ns": 1}', {"text": "spans", "input_spans": 1}),
        (rb'{"text": "", "a": {"spans": 1}}', {"text": "", "a": {"spans": 1}}),
        (
            rb'{"text": "", "spans": 1, "input_spans": 2}',
            {"text": "", "input_input_spans": 1, "input_spans": 2},
        ),
        (rb'{"text": "", "symbols": [{"tag": "$A"}]}', {"text": "", "symbols": [{"tag": "$A"}]}),
    ],
)
def test_only_keys_that_labeling_adds_are_renamed(value, body):
    assert json.loads(PARSER.unlabeled(value).body) == body


@given(st.text(), st.dictionaries(names, values), st.booleans(), st.booleans(), st.sampled_from([None, 1]))
def test_a_body_keeps_every_field_and_makes_way(text, others, adds_fields, escaped, indent):
    record = {"text": text, **others}
    value = json.dumps(record, ensure_ascii=escaped, indent=indent).encode()
    parsed = Parser(adds_fields=adds_fields).unlabeled(value)
    body = json.loads(parsed.body)
    added = {"spans", "snapshot", *(["fields", "template"] if adds_fields else [])}
    assert parsed.string == text
    assert list(body.values()) == list(record.values())
    assert added.isdisjoint(body)
    assert all(new == old or old in added for new, old in zip(body, record, strict=True))
    assert parsed.body.endswith(b"}")
    assert b"\n" not in parsed.body


@pytest.mark.parametrize(
    ("fields", "value", "body"),
    [
        (Fields(), b'{"id": 1, "text": "secret", "spans": [{"text": "secret"}]}', {"id": 1}),
        (Fields(), b'{"symbols": ["secret"]}', {"id": None}),
        (Fields(text="log.line"), b'{"log": {"line": "secret", "host": "a"}}', {"log": {"host": "a"}}),
        (Fields(raw=True), raw(b"secret"), {"id": None}),
        (Fields(), b'{"id": 1, "text": "secret", "symbols": ["secret"]}', {"id": 1}),
        (Fields(), b'{"text": "secret", "fields": {"a": ["secret"]}, "template": "secret"}', {"id": None}),
        (
            Fields(text="a"),
            b'{"a": "secret", "input_input_spans": ["secret"], "text": "secret"}',
            {"id": None},
        ),
    ],
)
def test_a_body_without_its_text(fields, value, body):
    record = Parser(fields, keep_text=False).unlabeled(value)
    assert "secret" in record.string
    assert json.loads(record.body) == body


def test_named_and_nested_fields():
    parser = Parser(Fields(text="log.line", id="_id", time="@timestamp", stream="host.os.name"))
    value = b'{"log.line": "up", "_id": 7, "@timestamp": 1700000000500, "host": {"os.name": 10}}'
    assert parser.document(value, 5.0) == Document("up", 1700000000.5, 7, "10")
    assert parser.document(b'{"log": {"line": "up"}, "host": 3}', 5.0) == Document("up", 5.0)
    assert reason(parser.document, b'{"log": {"line": "up"}}') == "missing_time"


def test_raw_messages_are_text_and_their_labeled_records_can_be_taught():
    parser = Parser(Fields(text="line", raw=True))
    assert parser.document(raw(b"{disk full"), 5.0) == Document("{disk full", 5.0)
    labeled = parser.unlabeled(raw(b"{disk full")).body[:-1] + (
        b',"snapshot":"s","spans":[{"start":1,"end":5,"label":"part","text":"disk","confidence":0.4}]}'
    )
    assert parser.training(labeled) == TrainingRecord("{disk full", [Span(1, 5, "part", "disk", None, 0.4)])
    assert reason(parser.unlabeled, raw(b"\0\0\0\0\1abc")) == "schema_registry"


@given(
    strings,
    st.lists(st.builds(Span, st.integers(0, 99), st.integers(0, 99), st.text())),
    values,
    st.booleans(),
    layouts,
)
def test_training_records_survive_the_wire(string, spans, id, retract, fields):
    record = TrainingRecord(string, spans, id, retract)
    assert Parser(fields).training(encode(record, fields)) == record


@given(st.text(), st.integers(0, 4 * 10**12), values, st.none() | st.just("web"), layouts)
def test_documents_survive_the_wire(text, milliseconds, id, stream, fields):
    record = Document(text, milliseconds / 1000, id, stream)
    assert Parser(fields).document(encode(record, fields)) == record


@given(strings, layouts)
def test_unlabeled_records_reach_a_service_that_names_other_fields(string, fields):
    value = msgspec.json.encode({"line" if isinstance(string, str) else "symbols": string, "n": 1})
    record = Parser(fields).unlabeled(encode(Parser(Fields(text="line")).unlabeled(value), fields))
    assert (record.string, json.loads(record.body)["n"]) == (string, 1)


@given(st.dictionaries(names | st.sampled_from(["text", "time", "stream", "retract"]), values), st.data())
def test_fuzzed_messages_give_a_record_or_a_refusal(record, data):
    value = json.dumps({"text": "a", "time": 10**9, "spans": [], **record}).encode()
    at = data.draw(st.integers(0, len(value)))
    damaged = value[:at] + data.draw(st.binary(max_size=3)) + value[at + data.draw(st.integers(0, 2)) :]
    for parser in (PARSER, Parser(Fields(text="a.b"), keep_text=False), Parser(Fields(raw=True))):
        for parse in (parser.training, parser.unlabeled, parser.document):
            for message in (value, damaged):
                try:
                    parsed = parse(message)
                except BadRecord:
                    continue
                assert isinstance(json.loads(encode(parsed)), dict)


def test_no_input_field_turns_a_reviewed_record_into_a_retraction():
    [record] = Parser().unlabeled_batch([b'{"text":"a","retract":true}']).records
    assert record.body == b'{"text":"a","input_retract":true}'


def test_a_reviewed_record_is_not_taught_on_another_field_than_was_labeled():
    span = b'{"start":0,"end":2,"label":"x","text":"disk"}'
    value = b'{"log":"disk full","text":"see log","snapshot":"1","spans":[' + span + b"]}"
    assert "`text_field`" in Parser().training_batch([value]).refused[0].message
    assert Parser(Fields(text="log")).training_batch([value]).records[0].string == "disk full"
