"""`spanwatch events` and `spanwatch reuse`, into a pipe, on a terminal and as a page."""

import json

import msgspec
import pytest

from spanwatch import detect_events, find_stories
from spanwatch_services.local.workers import SPANWATCH
from tests.library.events.streams import background, planted
from tests.terminal import STYLE, run_on_terminal

HOSTILE = "<script>alert(1)</script> [red]x\x1bM"
STREAM = "<img src=x>\x1b[2J"
DOCUMENTS = [
    *background(20, stream=STREAM),
    *planted(10, "bags lost", 20, stream=STREAM),
    *planted(11, "bags lost", 50, stream=STREAM),
    *planted(15, HOSTILE, 15, stream=STREAM),
]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "documents.jsonl"
    path.write_bytes(msgspec.json.Encoder().encode_lines(DOCUMENTS))
    return path


def test_a_pipe_gets_what_the_library_gives(run, file):
    done = run("events", "-", "--frame", "1d", input=file.read_text())
    assert done.stdout.encode() == msgspec.json.Encoder().encode_lines(detect_events(DOCUMENTS, "1d"))
    assert "885 documents in 20 frames (2 to warm up): 3 alerts of 2 stories" in done.stderr
    done = run("events", file, "--frame", "1d", "--retrospective", "--mute", "script", "--redact")
    stories = find_stories(DOCUMENTS, "1d", mute="script", redact=True)
    assert done.stdout.encode() == msgspec.json.Encoder().encode_lines(stories)
    assert len(stories) == 1


def test_the_alerts_before_a_refused_frame_are_given(run, file):
    done = run("events", file, "--frame", "1d", "--max-frame-documents", 80, check=False)
    assert (done.returncode, done.stdout.count("\n"), "over 80 documents" in done.stderr) == (1, 1, True)


def test_silence_during_warm_up_is_explained(run, file):
    done = run("events", file, "--frame", "520w")
    assert (done.stdout, "nothing was tested" in done.stderr) == ("", True)


def test_silence_of_streams_without_a_baseline_is_explained(run):
    def said(documents):
        lines = msgspec.json.Encoder().encode_lines(documents).decode()
        return run("events", "-", "--frame", "1d", input=lines).stderr

    late = planted(5, "bags lost", 30, stream="late")
    assert "30 documents came while their stream was warming up" in said(background(6, stream="web") + late)
    assert "was warming up" not in said(background(6, stream="web"))
    assert "try a longer --frame" in said(background([0, 400, 800, 1200]))


def test_skipping_every_document_is_no_quiet_success(run):
    done = run("events", "-", "--skip-bad", input='{"text": "a", "time": "7/3/2024"}\n', check=False)
    assert (done.returncode, "no document is left" in done.stderr) == (1, True)


def test_a_bad_frame_is_one_line(run, file):
    done = run("events", file, "--frame", "soon", check=False)
    assert (done.returncode, done.stderr.count("\n"), "5m, 3h or 1d" in done.stderr) == (1, 1, True)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["events", "--frame", "1d"], "goes on  bags lost  50 documents"),
        (["events", "--frame", "1d", "--retrospective"], "peak 2023-11-26 00:00, 70 documents"),
        (["reuse", "--min-words", "7"], "words in"),
    ],
)
def test_a_terminal_gets_text_that_it_will_not_obey(file, arguments, wanted):
    shown = STYLE.sub("", run_on_terminal([*SPANWATCH, *arguments, str(file)]).stdout)
    assert wanted in shown
    assert r"[red]x\x1bM" in shown
    assert "\x1b" not in shown


def test_reuse_names_plain_lines_by_number(run, tmp_path):
    (tmp_path / "a.txt").write_text("so it goes, and on\nnothing\nThey said so it goes\n")
    (passage,) = map(json.loads, run("reuse", "a.txt", "--min-words", "3", cwd=tmp_path).stdout.splitlines())
    assert passage == {
        "text": "so it goes",
        "words": 3,
        "documents": 2,
        "first": {"id": "a.txt:1", "start": 0, "end": 10},
        "copies": [{"id": "a.txt:3", "start": 10, "end": 20}],
    }


def test_the_page_has_a_timeline_curves_and_examples(run, file, open_page):
    path = file.with_suffix(".html")
    run("events", file, "--frame", "1d", "--html", path)
    assert str(file.parent) not in path.read_text()
    page = open_page(path)
    assert page.locator("nav a").count() == page.locator("article").count() == 2
    bar, track = (page.locator(name).first.bounding_box() for name in (".track b", ".track"))
    assert ((bar["x"] - track["x"]) / track["width"], bar["width"] / track["width"]) == pytest.approx(
        (0.5, 0.1), abs=0.01
    )
    first, second = page.locator("article").all()
    assert first.locator("figure").first.inner_text().startswith("bags lost\nup to 50 a frame")
    assert first.locator("svg path").first.get_attribute("d").count("M") == 2
    assert "<script>alert(1)</script>" in second.locator("blockquote").first.inner_text()
    assert page.locator("main script, main img").count() == 0
