"""A masking classifier on real topics."""

import json

import pytest

from spanwatch import Masker
from tests.services.examples import orders

KEY = "0123456789abcdef"
EMAIL, CARD = "greg.lee@example.com", "4111 1111 1111 1111"


def all_that_is_written(site, classifier):
    messages = [each for role in ("labeled", "review", "dead-letters") for each in site.topics.messages(role)]
    return repr([(each.value(), each.key(), each.headers()) for each in messages]) + classifier.log


def test_with_no_model_and_no_redis_no_raw_value_is_written(site, tmp_path):
    (tmp_path / "key").write_text(KEY)
    site.env["SPANWATCH_REDIS"] = site.env["SPANWATCH_REDIS"].replace("redis://", "redis://nobody:refused@")
    classifier = site.start(
        "classifier", "--mask-without-model", "--mask-key-file", tmp_path / "key", "--fields"
    )
    records = [
        {"text": f"paid with {CARD}", "to": [EMAIL]},
        {"body": CARD},
        CARD.encode(),
        {"symbols": [CARD]},
    ]
    headers = [
        ("reply-to", EMAIL.encode()),
        ("authorization", b"hunter2"),
        ("binary", b"\xff\0"),
        ("no", None),
    ]
    site.topics.send("test", records, key=EMAIL, headers=headers)

    [message] = site.topics.messages("labeled", 1)
    card, email = Masker(key=KEY).mask_batch([CARD, EMAIL])
    assert json.loads(message.value())["fields"] == {"card": [card]}
    assert message.key() == dict(message.headers())["reply-to"] == email.encode()
    assert message.headers()[2:] == headers[2:]
    assert sorted(site.topics.reasons(3)) == ["missing_text", "not_an_object", "wrong_type"]
    written = all_that_is_written(site, classifier)
    assert [value for value in ("greg", "4111 1111", "hunter2", KEY) if value in written] == []


def test_a_models_labels_are_masked_in_keys_and_in_the_review_topic(site, orders_model):
    record = next(order for order in orders(50) if order["spans"])
    values = [record["text"][span["start"] : span["end"]] for span in record["spans"]]
    classifier = site.start("classifier", "--mask", "--model", orders_model, "--review-below", "1")
    doubtful = {"text": f"send 3 zork to Quux Blorp {EMAIL} by Blursday"}
    site.topics.send("test", [{"text": record["text"]}, doubtful], key=f"{max(values, key=len)} {EMAIL}")

    assert [message.key() for message in site.topics.messages("labeled", 2)] == [None, None]
    assert all(each in site.topics.records("labeled") for each in site.topics.records("review", 1))
    written = all_that_is_written(site, classifier)
    assert [value for value in (*values, "greg") if len(value) > 3 and value in written] == []


def test_settings_that_would_mask_nothing_are_refused(site):
    assert "nothing would be masked" in site.refusal("classifier", "--mask-field", "author")


@pytest.mark.parametrize("with_model", [False, True])
def test_log_entries_are_masked_before_their_templates_are_learned(site, orders_model, with_model):
    flags = ["--mask", "--model", orders_model] if with_model else ["--mask-without-model"]
    classifier = site.start("classifier", "--logs", *flags)
    entry = f"2024-03-07 09:05:00 ERROR [api] declined card {CARD} of {EMAIL} with password=hunter"
    site.topics.send("test", [entry.encode(), b"\xff\xfe" + EMAIL.encode()], key=EMAIL)

    [record] = site.topics.records("labeled", 1)
    assert "<email>" in record["text"]
    assert ("2024" in record["text"]) != with_model  # The model labels dates.
    assert site.topics.reasons(1) == ["invalid_utf8"]
    written = all_that_is_written(site, classifier) + site.run("model", "templates").stdout
    assert record["template_id"] in written.splitlines()[-2]
    assert [value for value in ("greg", "4111 1111", "hunter") if value in written] == []
