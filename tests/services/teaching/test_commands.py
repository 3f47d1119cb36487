"""`spanwatch pick`, and what `spanwatch teach` refuses before it starts."""

import json

import pytest

from tests.services.examples import orders, trained


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_pick_leaves_out_near_copies_and_says_so(run, tmp_path):
    lines = "".join(f"order {n} has left the depot\n" for n in range(50)) + "card declined\ndisk is full\n"
    taught = write_lines(tmp_path / "taught.jsonl", [{"text": "disk is full", "spans": []}])
    done = run("pick", "-", "--taught", taught, input=lines)
    assert [json.loads(line)["text"].split()[0] for line in done.stdout.splitlines()] == ["order", "card"]
    assert "picked 2" in done.stderr


def test_pick_with_a_model_adds_its_guess(run, tmp_path):
    trained(orders(20)).save(tmp_path / "model")
    file = write_lines(tmp_path / "raw.jsonl", [{"text": record["text"]} for record in orders(200, seed=3)])
    picked = list(
        map(json.loads, run("pick", file, "--model", tmp_path / "model", "-n", 7).stdout.splitlines())
    )
    assert len({record["text"] for record in picked}) == 7
    assert any(span["confidence"] < 0.9 for record in picked for span in record["spans"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "raw.txt"], "is also an input"),
        (["--out", "notes.txt"], "is not JSON Lines of training records"),
        (["--out", "examples.csv"], "name the file examples.jsonl"),
        (["--out", "examples.jsonl", "--host", "0.0.0.0"], "set SPANWATCH_TOKEN"),
    ],
)
def test_teach_refuses(run, tmp_path, arguments, message):
    for name in ("raw.txt", "notes.txt"):
        (tmp_path / name).write_text("rain in Oslo\n")
    assert message in run("teach", "raw.txt", *arguments, cwd=tmp_path, check=False).stderr
    assert {path.read_text() for path in tmp_path.iterdir()} == {"rain in Oslo\n"}
