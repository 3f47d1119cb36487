"""A batch gives what its messages give one by one, whichever path it takes."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch.errors import BadRecord
from spanwatch.formats import BadLine, read_batches
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing import Fields
from spanwatch.parsing.json_object import MAX_JSON_DEPTH
from spanwatch.parsing.parser import Parser
from spanwatch.text.packed_symbols import SYMBOL_END, PackedSymbols, pack

PARSERS = [
    Parser(),
    Parser(packed=True),
    Parser(adds_fields=True, max_bytes=60),
    Parser(keep_text=False),
    Parser(Fields(raw=True)),
    Parser(Fields(text="line", id="key", time="@timestamp"), packed=True),
    Parser(Fields(timezone="Asia/Tokyo")),
    Parser(Fields(text="spans", id="time")),
    Parser(Fields(text="a.b", time_format="%Y-%m-%d")),
]
SOUND = b'{"text":"a","line":"b","time":1700000000,"spans":[]'
SPAN = {"start": 0, "end": 1, "label": "a"}

symbols = st.lists(st.text('[]{},: "\\aé😀\0', max_size=3), max_size=4)
plain_symbols = st.lists(st.text("[]{},: aé😀", max_size=3), max_size=4)
odd = st.sampled_from([None, True, 0, 1.0, "", "spans", [], [1], ["a", None], [["a"]], {"spans": 1}])
times = st.sampled_from(
    [
        *("2024-03-07T09:05:01.25+05:30", "1969-01-01T00:00:00Z", "2024-03-07T09:05:01", "2024-03-07"),
        *("2024-03-07 09:05:01.123456", "0001-01-01T00:00:00", "7 Mar 2024 09:05:01", "7 Mar 2024 09:59:60"),
        *(1700000000, 1700000000.5, 1700000000123, 20240307),
    ]
)
usual = {
    "text": st.text(max_size=4),
    "line": st.text(max_size=4),
    "symbols": symbols,
    "spans": st.sampled_from([[], [SPAN], [SPAN | {"end": 1.0}], [SPAN | {"text": "b", "other": 1}]]),
    "time": times,
    "@timestamp": times,
    "stream": st.sampled_from([" web ", ""]),
    "retract": st.booleans(),
    "id": odd,
}
others = st.sampled_from([*usual, "key", "answer", "snapshot", "input_spans", "fields"])


@st.composite
def messages(draw):
    record = {name: draw(usual[name]) for name in usual if draw(st.integers(0, 3)) < 3}
    record |= draw(st.dictionaries(others, odd, max_size=1))
    text = json.dumps(record, ensure_ascii=draw(st.booleans()), indent=draw(st.sampled_from([None, 1])))
    return draw(st.sampled_from([b"%b", b" %b\t", b"%b\r\n", b"\xef\xbb\xbf%b", b"%b}"])) % text.encode()


def one_by_one(parse, values):
    records, refused = [], {}
    for index, value in enumerate(values):
        try:
            records.append(parse(value))
        except BadRecord as error:
            refused[index] = error.args
    return records, refused


def without_spacing(record):
    """A body that is rebuilt loses the spaces between its members."""
    if hasattr(record, "body"):
        assert record.body.endswith(b"}")
        assert len(record.body.splitlines()) == 1
        return record.string, list(json.loads(record.body).items())
    return repr(record)


def assert_same(parser, values):
    for batch, single in [
        (parser.training_batch, parser.training),
        (parser.unlabeled_batch, parser.unlabeled),
        (parser.document_batch, parser.document),
    ]:
        records, refused = batch(values)
        expected, expected_refused = one_by_one(single, values)
        assert list(map(without_spacing, records)) == list(map(without_spacing, expected))
        assert [(index, error.args) for index, error in refused.items()] == list(expected_refused.items())


@given(st.lists(messages() | st.none() | st.binary(max_size=3), max_size=5))
def test_a_batch_is_its_messages_one_by_one(values):
    for parser in PARSERS:
        assert_same(parser, values)


@given(
    st.lists(
        st.fixed_dictionaries(
            {"text": usual["text"], "time": times}, optional={"id": odd, "stream": usual["stream"] | odd}
        ),
        max_size=3,
    )
)
def test_documents_with_no_other_keys_are_the_same_in_a_batch(rows):
    for parser in (Parser(), Parser(Fields(timezone="Asia/Tokyo"))):
        assert_same(parser, rows)
        assert_same(parser, [json.dumps(row).encode() for row in rows])


@given(st.lists(messages(), max_size=5))
def test_a_row_gives_the_record_that_its_json_gives(values):
    values = [value for value in values if value.lstrip().startswith(b"{") and not value.endswith(b"}}")]
    rows = list(map(json.loads, values))
    for parser in PARSERS[:2] + PARSERS[3:]:
        assert_same(parser, rows)
        for parse in (parser.training_batch, parser.unlabeled_batch, parser.document_batch):
            ours, theirs = parse(rows), parse(values)
            assert list(map(without_spacing, ours.records)) == list(map(without_spacing, theirs.records))
            assert ours.refused.keys() == theirs.refused.keys()


@pytest.mark.parametrize(
    "values",
    [
        [SOUND + b',"a":[1', b"2]}"],
        [SOUND + b',"a":"\xc3', b'\xa9"}'],
        [SOUND + b"}\n" + SOUND + b"}", b""],
        [SOUND + b',"a":"\xff"}'],
        [SOUND + rb',"a":"\udc00"}'],
        [SOUND + b',"id":1e999}'],
        [SOUND + b',"a":' + b"[" * MAX_JSON_DEPTH + b"]" * MAX_JSON_DEPTH + b"}"],
        [b'{"text":"%b","spans":[]}' % (b"a" * (MAX_LENGTH + 1))],
        [rb'{"text":"spans","sp\u0061ns":1}', b'{"text":"spans","spans":1}'],
    ],
    ids=range(9),
)
def test_a_message_is_judged_apart_from_its_neighbors(values):
    assert_same(Parser(packed=True), [SOUND + b"}", *values, SOUND + b"}"])


@pytest.mark.parametrize("first", range(3))
def test_a_file_of_mixed_records_keeps_their_lines_up_to_a_bad_one(tmp_path, first):
    kinds = [
        {"text": "plain", "spans": [SPAN]},
        {"text": "rejected", "spans": [SPAN], "answer": "reject"},
        {"text": "doccano", "label": [[0, 1, "a"]]},
    ]
    records = [*kinds[first:], *kinds[:first], {"text": 1, "spans": []}, kinds[0]]
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    batches = read_batches(path, "training")
    batch = next(batches)
    assert [record.string for record in batch.records] == [records[line - 1]["text"] for line in batch.lines]
    assert sorted(record.string for record in batch.records) == ["doccano", "plain"]
    with pytest.raises(BadLine, match="line 4: `text`"):
        next(batches)


def test_a_body_passes_through_to_the_byte():
    value = b'{ "n": 1.10, "big": 1e999, "text": "caf\\u00e9", "spans" : [ ] }'
    (record,) = Parser().unlabeled_batch([value + b"\r\n"]).records
    assert record.body == value.replace(b'"spans"', b'"input_spans"')


def test_a_document_without_a_time_gets_that_of_its_own_message():
    values = [b"", b'{"text":"a"}', SOUND + b"}", b'{"text":"b"}']
    documents, _ = Parser().document_batch(values, [1.0, 2.0, 3.0, 4.0].__getitem__)
    assert [document.time for document in documents] == [2.0, 1700000000.0, 4.0]


@given(st.lists(plain_symbols, min_size=1, max_size=5), st.sampled_from([None, "\t"]))
def test_packed_symbols_are_the_lists(lists, indent):
    values = [json.dumps({"symbols": each}, ensure_ascii=False, indent=indent).encode() for each in lists]
    packed = Parser(packed=True).unlabeled_batch(values).records.strings
    texts = ["".join(symbol + chr(SYMBOL_END) for symbol in each) for each in lists]
    assert isinstance(packed, PackedSymbols)
    assert (list(packed), packed[1:]) == (lists, lists[1:])
    assert packed.codes.tolist() == list(map(ord, "".join(texts)))
    assert packed.lengths.tolist() == list(map(len, texts))
    assert packed.counts.tolist() == list(map(len, lists))


@pytest.mark.parametrize(
    "array", [b"null", b'"[]"', b"{}", b"[1]", b'["a",null]', b'[["a"]]', b'["a",{}]', b"[[]]", rb'["\""]']
)
def test_only_plain_arrays_of_strings_are_packed(array):
    sound, other = msgspec.Raw(b'["a"]'), msgspec.Raw(array)
    assert pack([sound, other]) is None
    assert pack([other, sound]) is None
