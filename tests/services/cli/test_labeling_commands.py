import json
import random
import subprocess
import time

import pytest

from spanwatch import Model, cross_validate
from spanwatch.formats import read_training
from spanwatch.labeling.evaluation import score
from spanwatch.records import Span
from spanwatch_services.cli.threads import map_in_order
from spanwatch_services.local.workers import SPANWATCH
from spanwatch_services.terminal.display import colored_spans
from tests.terminal import STYLE, run_on_terminal

GOOD = '{"text": "to Oslo", "spans": [{"start": 3, "end": 7, "label": "city"}]}\n'
CROSSING = '{"text": "a b c", "spans": [{"start": 0, "end": 3, "label": "x"}, '
CROSSING += '{"start": 2, "end": 5, "label": "y"}]}\n'


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_label_and_evaluate_agree_with_the_library(run, orders):
    truth = list(read_training(orders / "test.jsonl"))
    found = list(Model.load(orders / "model").label_batch([record.string for record in truth]))
    labeled = rows(run("label", "model", "test.jsonl", "--confidence", "--fields", cwd=orders).stdout)
    assert [row["id"] for row in labeled] == [record.id for record in truth]
    assert [[(s["start"], s["end"], s["label"]) for s in row["spans"]] for row in labeled] == [
        [(s.start, s.end, s.label) for s in spans] for spans in found
    ]
    assert all({"input_spans", "fields", "template", "snapshot"} <= row.keys() for row in labeled)
    assert all(0 <= span["confidence"] <= 1 for row in labeled for span in row["spans"])
    (summary,) = rows(run("evaluate", "model", "test.jsonl", cwd=orders).stdout)
    assert summary == score([record.spans for record in truth], found)
    assert summary["f1"] > 0.85


def test_labeled_output_trains_as_it_stands(run, orders, tmp_path):
    labeled = run("label", "model", "test.jsonl", "--confidence", cwd=orders).stdout
    (summary,) = rows(run("train", "-", "--out", tmp_path / "m", "--window", 1000, input=labeled).stdout)
    assert (summary["records"], summary["window"], summary["tokens"]) == (200, 1000, "words")


def test_large_input_comes_back_in_order_and_a_closed_pipe_is_quiet(run, orders, tmp_path):
    lines = [f"order {number} to 12 Oak St" for number in range(60_000)]
    (tmp_path / "in.txt").write_text("\n".join(lines))
    command = ["label", orders / "model", tmp_path / "in.txt"]
    assert [row["text"] for row in rows(run(*command).stdout)] == lines
    with subprocess.Popen([*SPANWATCH, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_each_line_is_answered_while_the_input_stays_open(orders):
    command = [*SPANWATCH, "label", orders / "model", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for text in ("first", "second"):
            process.stdin.write(f"{text}\n".encode())
            assert json.loads(process.stdout.readline())["text"] == text


def test_label_stops_at_a_bad_line_or_reports_it(run, orders):
    lines = '{"text": "a"}\n{"text": 5}\n{"text": "c"}\n'
    stopped = run("label", orders / "model", "-", input=lines, check=False)
    assert (stopped.returncode, [row["text"] for row in rows(stopped.stdout)]) == (1, ["a"])
    skipped = run("label", orders / "model", "-", "--skip-bad", input=lines)
    assert [row["text"] for row in rows(skipped.stdout)] == ["a", "c"]
    assert all("standard input, line 2: `text`" in done.stderr for done in (stopped, skipped))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "no labeled record"),
        ('{"text": "a", "spans": []}\n', [], "no record has a span"),
        (GOOD + CROSSING, [], "in.jsonl, line 2: "),
        (GOOD + CROSSING + "oops\n", ["--skip-bad"], "2 of 3 records were bad"),
        (GOOD, ["missing.jsonl"], "can't read missing.jsonl"),
        (GOOD, ["model"], "model is also an input"),
    ],
    ids=["empty", "no spans", "crossing", "mostly bad", "missing", "input"],
)
def test_a_failed_training_leaves_the_old_model(run, tmp_path, content, options, message):
    Model().save(tmp_path / "model")
    old = (tmp_path / "model").read_bytes()
    (tmp_path / "in.jsonl").write_text(content)
    done = run("train", "in.jsonl", *options, "--out", "model", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert (tmp_path / "model").read_bytes() == old


@pytest.mark.parametrize("helices", [1, 3])
def test_proteins_are_read_letter_by_letter_without_being_asked(run, tmp_path, helices):
    draw = random.Random(0)
    with (tmp_path / "p.fasta").open("w") as file:
        for number in range(60):
            parts = [("DEKRNQ", "i"), ("LIVFA", "H")] * helices + [("DEKRNQ", "o")]
            residues = [(draw.choice(pool), tag) for pool, tag in parts for _ in range(draw.randint(15, 25))]
            print(f">p{number}", *map("".join, zip(*residues, strict=True)), sep="\n", file=file)
    trained = run("train", "p.fasta", "--out", "model", cwd=tmp_path)
    assert "--tokens chars" in trained.stderr
    assert json.loads(run("evaluate", "model", "p.fasta", cwd=tmp_path).stdout)["overlap"] > 0.9
    (tmp_path / "words.jsonl").write_text(GOOD)
    late = run("train", "words.jsonl", "p.fasta", "--out", "other", cwd=tmp_path, check=False)
    assert late.returncode == 1
    assert "chars" in late.stderr


def test_evaluate_refuses_truth_that_is_out_of_range(run, orders):
    done = run("evaluate", orders / "model", "-", input=GOOD.replace("7", "8"), check=False)
    assert done.returncode == 1
    assert "line 1: the span 3-8" in done.stderr


def test_a_terminal_gets_colors_tables_and_progress_but_no_escape_of_the_user(tmp_path):
    (tmp_path / "in.txt").write_text("\x1b]0;title\x07 [bold] :smile: to [Oslo](city)\n" * 20)
    (tmp_path / "odd.txt").write_text("to [Oslo](ci\x9bty)\n")
    (tmp_path / "new.txt").write_text("\x1b]0;title\x07 [bold] :smile: to Ås\n", "utf-8")
    trained = run_on_terminal([*SPANWATCH, "train", "in.txt", "--out", "m"], tmp_path, errors_too=True).stdout
    labeled = run_on_terminal(
        [*SPANWATCH, "label", "m", "new.txt", "--fields"], tmp_path, {"PYTHONIOENCODING": "ascii"}
    ).stdout
    scored = run_on_terminal([*SPANWATCH, "evaluate", "m", "in.txt", "odd.txt"], tmp_path).stdout
    assert "Learning" in trained
    assert "Learned 20 records" in trained
    assert STYLE.search(labeled)
    start = r"\x1b]0;title\x07 [bold] :smile: to"
    assert STYLE.sub("", labeled) == f"{start} [\\xc5s](city)\n  {start} <city>\n"
    assert "ci\\x9bty 1 0.0 0.0 0.0 0.0" in " ".join(STYLE.sub("", scored).split())
    assert "\x9b" not in trained + scored


def test_nested_spans_of_symbols_are_shown_as_markers():
    spans = [Span(1, 3, "outer", confidence=0.5), {"start": 1, "end": 2, "label": "inner"}]
    assert colored_spans(["a", "b", "c", "d"], spans).plain == "a [[b](inner) c](outer 50%) d"


def test_nothing_is_delivered_out_of_order_or_after_a_failure():
    delivered = []

    def work(number):
        time.sleep(0.01 * (number % 2 == 0))
        return 1 / (number - 5)

    with pytest.raises(ZeroDivisionError):
        map_in_order(work, range(10**9), lambda number, _: delivered.append(number))
    assert delivered == [0, 1, 2, 3, 4]


def test_a_score_against_no_spans_is_explained(run, orders):
    done = run("evaluate", orders / "model", "-", input='{"text": "to Oslo", "spans": []}\n')
    assert "no record has a span to find" in done.stderr


def test_cross_validation_gives_the_figures_of_the_library(run, orders, tmp_path):
    result = run("cross-validate", orders / "train.jsonl", "--folds", "3", "--html", tmp_path / "errors.html")
    assert json.loads(result.stdout) == cross_validate(read_training(orders / "train.jsonl"), folds=3)
    assert "in 3 folds" in (tmp_path / "errors.html").read_text()


def test_shifted_offsets_do_not_switch_the_model_to_characters(run, tmp_path):
    record = {"text": "we are in Bergen now", "label": [[11, 15, "place"]]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    assert "look shifted" in run("train", "a.jsonl", "--out", "m", cwd=tmp_path, check=False).stderr
