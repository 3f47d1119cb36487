"""Runs the examples in README.md and docs/, each page from top to bottom in an empty folder.

- A block with `title="NAME"` after its language is saved as that file.
- In a `console` block, each `$ ` line runs on a terminal, and the lines under it are its whole output
  (standard error last). `...` stands for any text. With no lines under it, it only has to succeed.
- A `console servers` block runs on real Kafka and Redis. A command that ends in `&` starts a worker, and
  `spanwatch tail` is read until it shows the lines under it.
- A `python` block runs; with `>>>` it is a doctest. A page's blocks share their variables.
- Other blocks, such as `sh` for commands that need a user's own servers, are not run.
"""

import doctest
import os
import re
import shlex
import sys
import time
from pathlib import Path

import pytest

from tests.terminal import STYLE, run_on_terminal

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def has_examples(page):
    return any(block[1] in ("console", "python") for block in BLOCK.finditer(page.read_text("utf-8")))


def commands_of(block):
    commands = COMMAND.findall(block)
    assert commands, f"a console block has no `$ ` line:\n{block}"
    return commands


def run_command(command, expected, env, patience=0):
    """With `patience`, the command is repeated for that many seconds until its output is as expected."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    deadline = time.monotonic() + patience
    while True:
        done = run_on_terminal(["bash", "-c", command], env={"PATH": path, **env})
        shown = STYLE.sub("", done.stdout) + re.sub(r".*Compiling.*\n", "", done.stderr)
        assert not done.returncode or "spanwatch: " in expected, f"$ {command}\n{shown}"
        if not expected.strip() or doctest.OutputChecker().check_output(expected, shown, FLAGS):
            return
        assert time.monotonic() < deadline, f"$ {command}\n{shown}"
        time.sleep(2)


def run_on_servers(block, deployment, start_worker):
    env = deployment | {"SPANWATCH_GRACE": "2s"}
    for command, expected in commands_of(block):
        words = shlex.split(command.replace("\\\n", " "), comments=True)
        if words[-1] == "&":
            start_worker(*words[1:-1], env=env)
        elif words[:2] == ["spanwatch", "tail"]:
            run_command(shlex.join([*words, "--no-follow"]), expected, env, patience=240)
        else:
            run_command(command, expected, env)


def run_python(block, variables, name):
    if ">>>" not in block:
        exec(compile(block, name, "exec"), variables)
        return
    examples = doctest.DocTestParser().get_doctest(block, variables, name, name, 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(examples, clear_globs=False).failed
    variables.update(examples.globs)


@pytest.mark.parametrize(
    "page", list(filter(has_examples, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_run_as_shown(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for language, rest, block in BLOCK.findall(page.read_text("utf-8")):
        if title := re.search(r'title="([^"]+)"', rest):
            Path(title[1]).write_text(block, "utf-8")
        elif language == "console" and rest.strip() == "servers":
            run_on_servers(block, *map(request.getfixturevalue, ["deployment", "start_worker"]))
        elif language == "console":
            for command, expected in commands_of(block):
                run_command(command, expected, {})
        elif language == "python":
            run_python(block, variables, page.name)


def anchors(page):
    """The headings of a page, as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []
