import json

import pytest

from spanwatch.formats import BadLine, read_documents
from spanwatch.parsing import Fields
from spanwatch.parsing.titles import TitledParser


@pytest.mark.parametrize("name", ["subject", "mail.subject"])
def test_a_title_becomes_the_first_line_of_a_document(name):
    record = {"text": "to Oslo", "time": 1.7e9, "spans": [{"start": 3, "end": 7, "label": "city"}]}
    messages = [json.dumps(record | {name: title}).encode() for title in ("Late", "to", "", None)]
    documents = TitledParser(Fields(), name).document_batch(messages).records
    assert [each.text for each in documents] == ["Late\nto Oslo", *["to Oslo"] * 3]
    assert {each.text[each.spans[0].start : each.spans[0].end] for each in documents} == {"Oslo"}
    assert {each.watched for each in documents} == {None}
    watched = TitledParser(Fields(watch=(name,)), name).document_batch(messages).records[0]
    assert (watched.text, watched.watched) == ("Late\nto Oslo", {name: "Late"})


def test_a_table_must_have_the_column_of_titles(tmp_path):
    (tmp_path / "a.csv").write_text("Subject,text,time\nRefund,please,2024-03-07\n")
    assert [each.text for each in read_documents(tmp_path / "a.csv", title_field="subject")] == [
        "Refund\nplease"
    ]
    with pytest.raises(BadLine, match="title_field"):
        list(read_documents(tmp_path / "a.csv", title_field="topic"))
