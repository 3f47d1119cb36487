"""What every command has in common."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer.main

from dev import ROOT
from spanwatch_services.cli import app


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield pytest.param(" ".join((*path, name)), command, id=" ".join((*path, name)))


@pytest.mark.parametrize(("name", "command"), list(commands(typer.main.get_command(app))))
def test_help_has_an_example_whose_flags_exist(name, command):
    _, _, examples = f"{command.help}\n{command.epilog or ''}".partition("Example")
    (example, *_) = re.findall(rf"spanwatch {name}\b([^|\n]*)", examples)
    flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert set(re.findall(r"(?<= )--[\w-]+", example)) <= flags


@pytest.mark.parametrize("arguments", [["--help"], ["demo", "--help"]])
def test_help_imports_nothing_heavy(run, arguments):
    imports = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    packages = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in packages
    assert not packages & {"confluent_kafka", "numba", "numpy", "pydantic", "redis", "scipy"}


def test_a_misspelled_command_gets_a_suggestion(run):
    assert "'label'" in run("lable", check=False).stderr


def test_version(run):
    assert run("--version").stdout == f"spanwatch {version('spanwatch')}\n"


def test_the_shell_can_complete_a_command(run):
    env = {"_SPANWATCH_COMPLETE": "complete_bash", "COMP_WORDS": "spanwatch cla", "COMP_CWORD": "1"}
    assert run(env=env).stdout.split() == ["classifier"]


@pytest.fixture
def tokenize_in_copy(tmp_path):
    """Runs a kernel from a copy of the library that has never been compiled, and returns standard error."""
    shutil.copytree(ROOT / "shared", tmp_path / "shared", ignore=shutil.ignore_patterns("__pycache__"))
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"PYTHONPATH": str(tmp_path / "shared"), "HOME": str(tmp_path / "home")}
    env |= {"XDG_CACHE_HOME": str(tmp_path / "home" / "cache")}
    script = "from spanwatch.text.tokens import tokenize; assert len(tokenize(['a b'], 'words').start) == 2"

    def tokenize():
        done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return tokenize


def test_compiling_is_announced_once(tokenize_in_copy):
    assert tokenize_in_copy().count("Compiling spanwatch") == 1
    assert tokenize_in_copy() == ""


def test_a_read_only_install_with_no_home_works(tokenize_in_copy, tmp_path):
    # Permissions don't stop root, but a file in the place of a folder does.
    (tmp_path / "shared" / "spanwatch" / "text" / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert "set NUMBA_CACHE_DIR" in tokenize_in_copy()


def test_help_shows_no_value_for_a_flag_that_takes_none(run):
    assert re.search(r"--retract +Take back", run("send", "--help").stdout)
