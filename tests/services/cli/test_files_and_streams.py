"""No command destroys a file of another kind, drops a flag's value, or ends in a traceback."""

import json
import os
import shlex
import subprocess

import pytest
import typer.main

from spanwatch import Model
from spanwatch.errors import SpanwatchError
from spanwatch.reports.spans import LabelPage
from spanwatch_services import cli
from spanwatch_services.cli.outputs import MODEL, PAGE, prepare_output
from spanwatch_services.local.workers import SPANWATCH, clean_environment
from spanwatch_services.terminal import display

RECORD = '{"text": "to Oslo", "time": 1700000000, "spans": [{"start": 3, "end": 7, "label": "city"}]}\n'


def shell(line, folder):
    script = f'spanwatch() {{ {shlex.join(SPANWATCH)} "$@"; }}; {line}'
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
    return subprocess.run(["sh", "-c", script], cwd=folder, env=clean_environment(), **options)


@pytest.mark.parametrize(
    "line",
    [
        "train --out *.jsonl",
        "train - --out a.jsonl < a.jsonl",
        "label model --html *.jsonl",
        "evaluate model --html *.jsonl",
        "events --html *.jsonl",
        "model export a.jsonl --redis unix://no-socket",
    ],
)
def test_no_output_flag_replaces_records(tmp_path, line):
    for name in ("a.jsonl", "b.jsonl"):
        (tmp_path / name).write_text(RECORD)
    done = shell(f"spanwatch {line}", tmp_path)
    assert (done.returncode, (tmp_path / "a.jsonl").read_text()) == (1, RECORD)
    assert "a.jsonl exists and is not a spanwatch" in done.stderr


def test_only_an_empty_file_or_one_of_the_same_kind_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(display, "ignore_closed_pipe", lambda: None)
    Model().save(tmp_path / "model")
    (tmp_path / "page").write_text(LabelPage("title").html(), "utf-8")
    (tmp_path / "other page").write_text("<!doctype html><title>Notes</title>")
    (tmp_path / "empty").touch()

    def allowed(name, kind):
        try:
            prepare_output(tmp_path / name, kind)
        except SpanwatchError:
            return False
        return True

    names = ["model", "page", "other page", "empty", "new", ".", "no/folder", "long" * 100]
    assert [name for name in names if allowed(name, MODEL)] == ["model", "empty", "new"]
    assert [name for name in names if allowed(name, PAGE)] == ["page", "empty", "new"]


def leaves(group):
    for command in group.commands.values():
        yield from leaves(command) if hasattr(command, "commands") else [command]


def test_every_flag_that_takes_one_value_refuses_two():
    checked = set()
    for command in leaves(typer.main.get_command(cli.app)):
        for option in command.params:
            if option.param_type_name != "option" or option.multiple:
                continue
            flag = option.opts[0]
            if option.is_flag and not option.secondary_opts:
                continue
            twice = [flag, option.secondary_opts[0]] if option.is_flag else [flag, "1", f"{flag}=2"]
            with pytest.raises(Exception, match=r"takes one value|contradict"):
                command.make_context(command.name, twice)
            checked.add(flag)
    assert {"--test-topic", "--out", "--redact", "--keep-snapshots"} <= checked


def test_a_property_may_not_have_two_values(run):
    done = run("model", "show", "absent", "-X", "acks=1", "-X", "acks=all", check=False)
    assert "acks is given two values" in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label model test.jsonl >&-", "can't write the output"),
        ("label model test.jsonl >/dev/full", "can't write the output"),
        ("label model - <&-", "can't read standard input"),
        (
            r"""label model test.jsonl --text-field "$(printf 'caf\351')" """,
            "text_field: the value is not UTF-8",
        ),
    ],
)
def test_an_odd_stream_or_argument_gets_one_line(orders, line, message):
    done = shell(f"spanwatch {line}", orders)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert message in done.stderr.splitlines()[-1]


def test_messages_stay_out_of_the_output_when_standard_error_is_closed(orders):
    done = shell("spanwatch label model absent 2>&-", orders)
    assert (done.returncode, done.stdout) == (1, "")


def test_the_page_is_written_though_the_pipe_is_closed_early(orders, tmp_path):
    (tmp_path / "in.txt").write_text("order 5 to 12 Oak St\n" * 20_000)
    done = shell(f"spanwatch label {orders / 'model'} in.txt --html page.html | head -1", tmp_path)
    assert done.stderr.endswith("spanwatch: wrote page.html\n")
    assert "20,000" in (tmp_path / "page.html").read_text("utf-8")


def test_a_file_name_that_is_not_utf_8_can_name_documents(run, tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("one two three four five\n" * 2)
    (passage,) = map(json.loads, run("reuse", path, "--min-words", 4).stdout.splitlines())
    assert r"caf\\xe9.txt:1" in json.dumps(passage)


@pytest.mark.parametrize("error", [MemoryError(), OSError(12, "Cannot allocate memory")])
def test_running_out_of_memory_gets_one_line(error):
    script = f"from spanwatch_services import cli\ndef fail(**_): raise {error!r}\ncli.app = fail\ncli.main()"
    done = subprocess.run([SPANWATCH[0], "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition(";")[0]) == (1, "spanwatch: out of memory")
