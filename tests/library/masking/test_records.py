import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from spanwatch import BadRecord, Model, detect_events, tables
from spanwatch.formats import read_unlabeled
from spanwatch.masking import Masker
from spanwatch.parsing.parser import Parser

KEY = "0123456789abcdef"


def mask(record, masker=None, **options):
    (masked,) = (masker or Masker()).mask_records([record], **options)
    return masked


@pytest.fixture(scope="module")
def names():
    model = Model()
    for name in ["Anne", "Omar", "Greg"] * 10:
        model.learn(f"Dear {name} in Oslo", [(5, 9, "person"), (13, 17, "city")])
    return model


def test_every_field_is_masked_at_any_depth_and_so_are_the_names_of_fields():
    record = {
        "id": 7,
        "text": "from a@example.com",
        "to": [{"who": "b@example.com", "paid": 4111111111111111, "ok": True, "note": None}],
        "seen": {"c@example.com": 1, "d@example.com": 2},
    }
    assert mask(record) == {
        "id": 7,
        "text": "from <email>",
        "to": [{"who": "<email>", "paid": "<card>", "ok": True, "note": None}],
        "seen": {"<email>": 1, "<email> 1": 2},
        "spans": [{"start": 5, "end": 12, "label": "email", "text": "<email>"}],
    }


def test_a_cue_holds_with_words_after_it_or_beside_the_value():
    record = {"password_confirmation": "sun", "phone": "5550143, but not before noon or on Sundays"}
    masked = mask({"text": "", "email": "Greg <greg@office>", **record})
    assert [masked[name] for name in ("email", *record)] == ["<email>", "<secret>", "<phone>"]


def test_the_name_in_a_pair_of_name_and_value_is_a_cue():
    pairs = [
        {"name": "Cookie", "value": "a=b"},
        {"Key": "owner", "Value": "c"},
        {"key": "Host", "value": "d"},
    ]
    masked = mask({"text": "", "pairs": pairs}, Masker(fields="owner"))
    assert [[*pair.values()][1] for pair in masked["pairs"]] == ["<secret>", "<masked>", "d"]


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        (["Cookie", "sid=1"], ["Cookie", "<secret>"]),
        ([["Host", "a.b"], ["password", "sunshine"]], [["Host", "a.b"], ["password", "<secret>"]]),
        (["Host", "a.b", "X-Api-Key", "k3y"], ["Host", "a.b", "X-Api-Key", "<secret>"]),
        ([["Set-Cookie", ["a=1", "b=2"]]], [["Set-Cookie", ["<secret>", "<secret>"]]]),
        ({"phones": {"5550143": "home"}}, {"phones": {"<phone>": "home"}}),
        (["password", "reset"], None),
        (["firstName", "lastName"], None),
        (["I lost my password", "Thanks!"], None),
    ],
)
def test_a_name_in_a_list_is_a_cue_for_the_item_after_it(value, masked):
    assert mask({"text": "", "items": value})["items"] == (masked or value)


@pytest.mark.parametrize("key", [None, KEY])
def test_the_detector_finds_a_surge_in_masked_records_from_many_authors(key):
    texts = [(hour, f"parcel {hour}{n} has left") for hour in range(30) for n in range(40)]
    texts += [(29, f"card declined at checkout, try {n} from 203.0.113.9") for n in range(25)]
    records = [
        {"time": 1_709_802_000 + 3600 * hour, "text": text, "author": f"user{number}@example.com"}
        for number, (hour, text) in enumerate(texts)
    ]
    masked = Masker(key=key).mask_records(records)
    from_json = Parser().document_batch([json.dumps(record).encode() for record in masked]).records
    for documents in (masked, from_json):
        (alert,) = detect_events(documents, "1h")
        assert any("card declined at checkout" in phrase.text for phrase in alert.phrases)
        assert "203.0.113.9" not in repr(alert)


def test_the_name_of_a_field_is_a_cue():
    hidden = {"dbPassword": "sun shine", "phone_2": 5550143, "Last Name": "Lee", "address": {"city": "Oslo"}}
    left = {"phone": "iPhone 15", "max_tokens": 512, "bytes": 5368709120, "email_status": "sent", "token": ""}
    assert mask({"text": "Mr Lee wrote", **hidden, **left}) == {
        "text": "Mr <name> wrote",
        **{"dbPassword": "<secret>", "phone_2": "<phone>", "Last Name": "<name>"},
        "address": {"city": "<address>"},
        **left,
        "spans": [{"start": 3, "end": 9, "label": "name", "text": "<name>"}],
    }


def test_a_field_can_be_named_to_be_masked_whole():
    record = {"text": "hi", "a": {"Author": {"nick": "zed", "phone": "n/a"}}}
    assert mask(record, Masker(fields=["author"]))["a"] == {
        "Author": {"nick": "<masked>", "phone": "<masked>"}
    }


def test_a_value_found_once_is_masked_in_all_of_the_record(names):
    record = {
        "text": "Dear Greg in Oslo",
        "subject": "re: GREG's order",
        "votes": {"greg": 1},
        "x": "Gregory",
    }
    masked = mask(record, Masker(names, key=KEY, unmasked=["city"]))
    person = masked["spans"][0]["text"]
    assert masked["text"] == f"Dear {person} in Oslo"
    assert (masked["subject"], masked["votes"], masked["x"]) == (
        f"re: {person}'s order",
        {person: 1},
        "Gregory",
    )
    assert [masked["text"][span["start"] : span["end"]] for span in masked["spans"]] == [person, "Oslo"]
    assert mask({"text": "call 2025550143", "user_id": 2025550143})["user_id"] == "<phone>"


def test_a_nested_text_field():
    masked = mask({"log": {"message": "a@example.com"}}, text_field="log.message")
    assert (masked["log"], len(masked["spans"])) == ({"message": "<email>"}, 1)


def test_earlier_spans_move_with_the_text_and_keep_no_piece_of_a_value():
    text = "card 4111 1111 1111 1111 took 30 ms"
    spans = [{"start": at, "end": at + 4, "label": "n", "text": text[at : at + 4]} for at in (5, 10, 15, 20)]
    spans += [
        {"start": 0, "end": 9, "label": "head", "text": "card 4111", "value": 4111},
        {"start": 30, "end": 32, "label": "n", "text": "30", "value": 30},
    ]
    masked = mask({"text": text, "spans": spans, "fields": {"n": ["4111", "1111", "30"]}})
    assert masked == {
        "text": "card <card> took 30 ms",
        "fields": {"n": ["30"]},
        "spans": [
            {"start": 0, "end": 11, "label": "head", "text": "card <card>"},
            {"start": 5, "end": 11, "label": "card", "text": "<card>"},
            {"start": 17, "end": 19, "label": "n", "text": "30", "value": 30},
        ],
    }


def test_numbers_keep_their_digits_and_a_repeated_key_hides_nothing():
    message = (
        b'{"text":"x","a":"a@example.com","a":0.1234567890123456789012,"b":123456789012345678901234567890}'
    )
    (line,) = Masker().mask_parsed(Parser().unlabeled_batch([message]).records).lines
    assert line == b'{"text":"x","a":0.1234567890123456789012,"b":123456789012345678901234567890,"spans":[]}'


def test_metadata_and_added_fields_are_masked(names):
    records = Parser(adds_fields=True).unlabeled_batch([b'{"text":"Dear Omar in Oslo"}']).records
    masked = Masker(names).mask_parsed(records, [["omar", {"Authorization": "abc"}]], fields=True)
    assert masked.metadata == [["<person>", {"Authorization": "<secret>"}]]
    assert json.loads(masked.lines[0])["fields"] == {"person": ["<person>"], "city": ["<city>"]}


def test_the_deepest_record_is_masked():
    nested = "a@example.com"
    for _ in range(255):
        nested = [nested]
    assert "example" not in json.dumps(mask({"text": "", "a": nested}))


@pytest.mark.parametrize(
    ("record", "cause"), [({"text": ["a@example.com"]}, "expected"), ({"symbols": ["a"]}, "symbols")]
)
def test_a_bad_record_is_named_and_not_quoted(record, cause):
    with pytest.raises(BadRecord, match=f"record 1: .*{cause}") as refusal:
        Masker().mask_records([{"text": "a"}, record])
    assert "example" not in str(refusal.value)


def test_text_that_is_held_as_bytes_is_masked_in_records_tables_and_parquet(tmp_path):
    record = {"text": b"from a@example.com", "to": [b"b@example.com"], "hash": b"\xff"}
    table, expected = pa.Table.from_pylist([record]), ("from <email>", ["<email>"])
    parquet.write_table(table, tmp_path / "a.parquet")
    (line,) = Masker().mask_parsed(list(read_unlabeled(tmp_path / "a.parquet"))).lines
    for masked in (mask(record), json.loads(line)):
        assert (masked["text"], masked["to"]) == expected
    assert tables.mask(table).to_pylist() == [{"text": "from <email>", "to": '["<email>"]', "hash": b"\xff"}]


def test_a_field_that_plainly_holds_a_person_is_masked():
    people = [
        "Requester",
        "Customer name",
        "full_name",
        "assignee",
        "Reporter",
        "recipientName",
        "Assigned To",
    ]
    left = dict.fromkeys(["name", "Product name", "requester_id", "metrics_reporter", "user"], "blue tent")
    masked = mask({"text": "Thanks, Kate Smith", **dict.fromkeys(people, "Kate Smith"), **left})
    assert masked.items() >= {"text": "Thanks, <name>", **dict.fromkeys(people, "<name>"), **left}.items()
