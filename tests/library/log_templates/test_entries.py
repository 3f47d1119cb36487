"""Entries of several lines, and lines with no time."""

import pytest

from spanwatch import LogParser
from spanwatch.log_templates.files import read_entries

HEAD = "2024-03-07 09:05:01 ERROR "
JAVA = f"""{HEAD}request 7 failed
java.lang.IllegalStateException: no cart
\tat shop.Cart.load(Cart.java:10)
Caused by: java.net.SocketTimeoutException: slow
\t... 3 more"""
PYTHON = f"""{HEAD}job failed
Traceback (most recent call last):
  File "job.py", line 3, in run
    load()
KeyError: 'a'
During handling of the above exception, another exception occurred:
Traceback (most recent call last):
  File "job.py", line 5, in run
shop.errors.OutOfStock: tea"""
GO = """panic: nil map
goroutine 1 [running]:
main.(*Cart).add(0x0)
\t/app/main.go:12 +0x1d
main.main()
\t/app/main.go:5 +0x2"""
PLAIN = [f"{HEAD}one", "Listening on 8080", " 9:05:01 INFO padded", " 9:05:02 INFO padded"]


def entries_of(tmp_path, text):
    (path := tmp_path / "app.log").write_bytes(text.encode())
    return [entry for batch in read_entries([path]) for entry in batch.records]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
def test_a_stack_trace_is_part_of_its_entry(tmp_path, newline):
    entries = [JAVA, PYTHON, f"{HEAD}next", GO, *PLAIN]
    assert entries_of(tmp_path, "\n".join(entries).replace("\n", newline)) == entries


def test_a_level_is_header_enough_to_start_an_entry_or_to_own_a_trace(tmp_path):
    python = 'ERROR:root:failed\nTraceback (most recent call last):\n  File "a.py"\nsocket.timeout: slow'
    entries = [python, JAVA, "ERROR: disk full", " INFO app: started", " WARN app: slow"]
    assert entries_of(tmp_path, "\n".join(entries)) == entries


def test_a_trace_gives_its_last_exception_and_leaves_the_template_alone():
    java, bare = LogParser().parse([JAVA, JAVA.partition("\n")[0]])
    assert java["template_id"] == bare["template_id"]
    assert [(span["label"], span["text"]) for span in java["spans"]] == [
        ("request", "7"),
        ("exception", "java.net.SocketTimeoutException"),
    ]


def test_a_line_with_no_time_takes_its_neighbors_only_within_one_log():
    parser, lines = LogParser(), ["banner", f"{HEAD}one", "stray", "2024-03-07 09:05:09 INFO two"]
    assert [record["time"][-3:] for record in parser.parse(lines)] == ["01Z", "01Z", "01Z", "09Z"]
    assert parser.parse(["stray"])[0]["time"][-3:] == "09Z"
    parser.start_log(in_order=False)
    assert ["time" in record for record in parser.parse(lines)] == [False, True, False, True]


def test_day_and_month_are_never_guessed(caplog):
    lines = ["07/03/2024 09:05:01 INFO one", "13/03/2024 09:05:01 INFO two"]
    assert "time" not in LogParser().parse(lines[:1])[0]
    assert "time_format" in caplog.text
    assert LogParser().parse(lines)[0]["time"] == "2024-03-07T09:05:01Z"
    assert LogParser(time_format="%m/%d/%Y %H:%M:%S").parse(lines[:1])[0]["time"] == "2024-07-03T09:05:01Z"
