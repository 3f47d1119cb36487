import os
import sys
from types import SimpleNamespace

import pytest

from spanwatch.formats import BadLine, read_batches, read_documents
from spanwatch.formats.entries import join_entries
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.times import TimeReader, format_time

SYSLOG = r"^(?P<time>\w{3} +\d+ \S+) (?P<level>\w+) (?P<text>.*)"
TRACE = "no luck\nValueError: x\n\tat main"
LOG = f"Dec 31 23:59:00 \x1b[31mERROR\x1b[0m {TRACE}\nJan  1 00:01:00 INFO fine\n"


def indented(previous, lines):
    return [index for index, line in enumerate(lines) if line.startswith(" ")]


def entries(lines, size):
    blocks = [
        (range(at, at + size)[: len(lines) - at], lines[at : at + size]) for at in range(0, len(lines), size)
    ]
    return [entry for block in join_entries(blocks, indented) for entry in zip(*block, strict=True)]


@pytest.mark.parametrize("size", range(1, 8))
def test_entries_do_not_depend_on_where_blocks_end(size):
    lines = [" a", "b", " c", " d", "e", "f", " g"]
    assert entries(lines, size) == [(0, " a"), (1, "b\n c\n d"), (4, "e"), (5, "f\n g")]


def test_an_entry_that_never_ends_is_cut_and_nothing_is_lost():
    lines = ["a", *[" " + "b" * 999] * 5000]
    texts = [text for _, text in entries(lines, 300)]
    assert max(map(len, texts)) <= MAX_LENGTH
    assert "\n".join(texts) == "\n".join(lines)


def test_a_log_with_traces_colors_and_no_year(file, caplog):
    path = file("a.log", LOG)
    os.utime(path, (0, TimeReader().read("2025-01-02")))
    batches = list(read_batches(path, "documents", pattern=SYSLOG))
    assert [
        (n, format_time(d.time), d.level, d.text)
        for b in batches
        for n, d in zip(b.lines, b.records, strict=True)
    ] == [
        (1, "2024-12-31T23:59:00Z", "ERROR", TRACE),
        (4, "2025-01-01T00:01:00Z", "INFO", "fine"),
    ]
    assert "2 lines that the setting `pattern` does not match were joined" in caplog.text


def test_a_pattern_that_does_not_match_the_first_line_is_refused(file):
    with pytest.raises(BadLine, match=r"line 1: .* does not match"):
        list(read_documents(file("a.log", "no header\n" + LOG), pattern=SYSLOG))


def test_the_last_entry_comes_when_a_pipe_pauses(monkeypatch):
    reading, writing = os.pipe()
    with open(reading, "rb") as stream, open(writing, "wb", buffering=0) as producer:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stream))
        producer.write(f"Dec 31 23:59:00 FATAL {TRACE}\n".encode())
        documents = read_documents("-", pattern=SYSLOG)
        assert next(documents).text == TRACE
        producer.write(b"\tat last\n")
        rest = next(documents)
        assert (rest.text, rest.level) == ("\tat last", "FATAL")
