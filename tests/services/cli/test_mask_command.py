import csv
import json
import subprocess

import pytest

from spanwatch import Masker
from spanwatch_services.local.workers import SPANWATCH

KEY = "0123456789abcdef"


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_table_is_masked_with_a_key_as_an_editor_saves_it(run, tmp_path):
    (tmp_path / "key").write_text(f"\ufeff{KEY}\r\n", "utf-8")
    (tmp_path / "a.csv").write_text("author,phone,text\nzed,5550143,zed at 203.0.113.9 is a@example.com\n")
    flags = ["--mask-key-file", "key", "--mask-field", "author", "--unmasked", "ip"]
    (record,) = csv.DictReader(run("mask", "a.csv", *flags, cwd=tmp_path).stdout.splitlines())
    email = Masker(key=KEY).mask("a@example.com")
    assert record["text"] == f"{record['author']} at 203.0.113.9 is {email}"
    assert (record["author"][:8], record["phone"][:7]) == ("<masked_", "<phone_")


def test_a_models_labels_are_masked_even_in_records_that_were_labeled_before(run, orders):
    labeled = run("label", "model", "test.jsonl", "--fields", cwd=orders)
    masked = run("mask", "-", "--model", "model", input=labeled.stdout, cwd=orders)
    for before, line in zip(records(labeled), masked.stdout.splitlines(), strict=True):
        assert before["spans"] or not json.loads(line)["spans"]
        assert [span for span in before["spans"] if len(span["text"]) > 3 and span["text"] in line] == []


def test_errors_quote_neither_a_record_nor_a_key(run, tmp_path):
    (tmp_path / "a.csv").write_text("Greg Lee,202-555-0143\nAnne Berg,202-555-0144\n")
    no_header = run("mask", "a.csv", check=False, cwd=tmp_path)
    assert no_header.returncode == 1
    assert "add a header row" in no_header.stderr
    assert "Greg" not in no_header.stderr
    assert "0143" not in no_header.stderr

    key_for_file = run("mask", "a.csv", "--mask-key-file", KEY, check=False, cwd=tmp_path)
    assert "can't read the file" in key_for_file.stderr
    assert KEY not in key_for_file.stderr


def test_bad_records_are_named_and_can_be_skipped(run):
    lines = '{"text":"a@example.com"}\n{"text":"b@example.com\n{"symbols":["c@example.com"]}\n{"text":"d"}\n'
    done = run("mask", "-", "--skip-bad", input=lines)
    assert [record["text"] for record in records(done)] == ["<email>", "d"]
    assert ("line 2" in done.stderr, "line 3" in done.stderr, "example" in done.stderr) == (True, True, False)


def test_records_need_no_text_unless_a_model_is_to_read_it(run, orders, tmp_path):
    rows = [f'Ann Berg;"Call 202-555-0143,\nthanks Ann Berg";{n}' for n in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["", "Requester;Description;Id", *rows]))
    (tmp_path / "a.log").write_text('{"msg": "login", "client": "203.0.113.9"}\n')
    done = run("mask", "a.csv", "a.log", "--mask-field", "requester", cwd=tmp_path)
    ticket = {"Requester": "<masked>", "Description": "Call <phone>,\nthanks <masked>", "spans": []}
    assert records(done)[:-1] == [ticket | {"id": str(n)} for n in range(30)]
    assert records(done)[-1] == {"msg": "login", "client": "<ip>", "spans": []}
    assert "no record has" not in done.stderr
    for flags in (["--model", str(orders / "model")], ["--text-field", "body"]):
        for file in ("a.csv", "a.log"):
            assert "--text-field" in run("mask", file, *flags, check=False, cwd=tmp_path).stderr


def test_a_field_to_mask_that_no_record_has_is_reported(run):
    done = run("mask", "-", "--mask-field", "autor", input='{"text": "hello", "author": "ann"}\n')
    assert "no record has the field 'autor'" in done.stderr


def test_a_log_can_stay_a_log(run):
    log = 'ERROR "login" from {} failed\n\tat shop.Auth.check(Auth.java:10)\n'
    assert run("mask", "-", "--text-only", input=log.format("203.0.113.9")).stdout == log.format("<ip>")


@pytest.mark.parametrize(
    ("separator", "line_end", "encoding"),
    [(",", "\n", "utf-8"), (";", "\r\n", "utf-8-sig"), ("\t", "\n", "cp1252")],
)
def test_a_csv_file_comes_back_as_it_was_but_for_the_masks(tmp_path, separator, line_end, encoding):
    def table(email):
        rows = [f"Id|Text|spans|a|a|a_5||{email}|", *[f'007|"Chloé ""C""\n{email}"|b|-1.5|c|d|e|-|'] * 9000]
        return (line_end.join(rows).replace("|", separator) + line_end).encode(encoding)

    (tmp_path / "a.csv").write_bytes(table("a@example.com"))
    flags = ["--encoding", encoding] if encoding == "cp1252" else []
    command = [*SPANWATCH, "mask", tmp_path / "a.csv", *flags]
    assert subprocess.run(command, capture_output=True, check=True).stdout == table("<email>")


def test_no_cell_of_a_masked_csv_file_is_a_formula(run):
    cells = {
        "-2025550143": "'-<phone>",
        "+44 20 7946 0958": "<phone>",
        "=1+1": "'=1+1",
        "@SUM(A1)": "'@SUM(A1)",
    }
    done = run("mask", "-", input="text, =A1\n" + "".join(f"a, {cell}\n" for cell in cells))
    assert done.stdout.splitlines() == ["text,'=A1", *(f"a,{cell}" for cell in cells.values())]
