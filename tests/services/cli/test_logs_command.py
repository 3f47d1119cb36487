"""`spanwatch logs`."""

import gzip
import json
import subprocess

import pytest

from spanwatch import LogParser
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.workers import SPANWATCH, clean_environment
from spanwatch_services.settings.settings import Settings
from tests.terminal import STYLE, run_on_terminal

LOG = """2024-03-07 09:05:01 INFO [mail] sent 3 messages to ann
2024-03-07 09:05:02 ERROR [db] link to eth0 is down
\tat shop.Db.open(Db.java:10)
"""


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_templates_are_saved_learned_further_taught_and_frozen(run, tmp_path):
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(("\ufeff" + LOG.replace("\n", "\r\n")).encode()))
    (tmp_path / "marked.txt").write_text("sent 3 messages to [ann](recipient)\n")
    first = records(run("logs", "a.log.gz", "--templates", "t", "--timezone", "Europe/Berlin", cwd=tmp_path))
    assert [record["time"] for record in first] == ["2024-03-07T08:05:01Z", "2024-03-07T08:05:02Z"]
    assert "\n".join(record["text"] for record in first) + "\n" == LOG

    other = LOG.replace("eth0", "eth1").replace("ann", "bob")
    second = records(
        run("logs", "-", "--templates", "t", "--log-examples", "marked.txt", input=other, cwd=tmp_path)
    )
    assert [record["template_id"] for record in second] == [record["template_id"] for record in first]
    assert second[0]["spans"][-1]["label"] == "recipient"

    saved = (tmp_path / "t").read_bytes()
    [new] = records(run("logs", "-", "--templates", "t", "--frozen", input="hello\n", cwd=tmp_path))
    assert new["unmatched"]
    assert (tmp_path / "t").read_bytes() == saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bad.log", "--templates", "a.log"], "a.log exists and is not a file of spanwatch's templates"),
        (["a.log", "--frozen"], "name their file with --templates"),
        (["a.log", "--frozen", "--templates", "t"], "can't read the templates t"),
        (["bad.log"], "bad.log, line 4"),
    ],
)
def test_a_slip_gets_one_line_and_destroys_nothing(run, tmp_path, arguments, message):
    (tmp_path / "a.log").write_text(LOG)
    (tmp_path / "bad.log").write_bytes(LOG.encode() + b"\xff\n")
    done = run("logs", *arguments, cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]
    assert (tmp_path / "a.log").read_text() == LOG


def test_a_pipe_gets_its_last_entry_without_waiting_and_sigterm_saves_the_templates(tmp_path):
    command = [*SPANWATCH, "logs", "-", "--templates", tmp_path / "t"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=clean_environment()
    ) as process:
        process.stdin.write(LOG.encode())
        process.stdin.flush()
        assert [json.loads(process.stdout.readline())["level"] for _ in range(2)] == ["INFO", "ERROR"]
        process.terminate()
        process.wait()
    assert len(LogParser.load(tmp_path / "t").templates()) == 2


def test_a_terminal_shows_entries_and_templates_and_obeys_no_text(tmp_path):
    (tmp_path / "a.log").write_text(LOG * 2 + "[red]hello\x07\x1b[2J\n")
    shown = STYLE.sub("", run_on_terminal([*SPANWATCH, "logs", "a.log"], cwd=tmp_path).stdout)
    assert "sent [3](messages) messages to ann" in shown
    assert "is down and 1 more line" in shown
    assert any(row.split()[:2] == ["2", "INFO"] and "sent <messages>" in row for row in shown.splitlines())
    assert "[red]hello" in shown
    assert not {"\x07", "\x1b"} & set(shown)


def test_a_classifier_of_logs_refuses_to_redact():
    with pytest.raises(SpanwatchError, match="which redact forbids"):
        Settings(logs=True, redact=True)


@pytest.mark.parametrize(
    ("lines", "hint"),
    [
        (LOG, "parse it with `spanwatch logs` first"),
        ('{"level": "info", "msg": "up"}\n', "parse it with `spanwatch logs` first"),
        ('{"text": "up", "template_id": "1"}\n', "no time was found in this log entry"),
    ],
)
def test_events_says_why_it_cannot_read_a_log(run, lines, hint):
    assert hint in run("events", "-", input=lines, check=False).stderr
