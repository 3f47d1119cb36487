"""The kernel decorator and its cache, on kernels that are really compiled."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import spanwatch
from spanwatch.native.jit import typed_once

CALLER = """
from spanwatch.native.jit import kernel
{statement}

@kernel()
def caller():
    return {call}
"""
CALLEE = """
from spanwatch.native.jit import kernel
from spanwatch.a.b.c.constants import STEP

@kernel(inline=True)
def step():
    return STEP
"""
IMPORTS = [
    ("from spanwatch.a.b.c.callee import step", "step()"),
    ("from spanwatch.a.b.c import (\n    callee as renamed,\n)", "renamed.step()"),
    ("import spanwatch.a.b.c.callee", "spanwatch.a.b.c.callee.step()"),
]
REPORT = """
from spanwatch import caller0, caller1, caller2
for module in caller0, caller1, caller2:
    print(module.caller(), "cached" if module.caller.stats.cache_hits else "compiled")
"""


RENAMED = """
from typing import NamedTuple
from spanwatch.native.jit import kernel

class {name}(NamedTuple):
    number: int

@kernel()
def first(pair):
    return pair.number

result = first({name}(7))
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the library that has never been compiled."""
    copy = tmp_path / "spanwatch"
    shutil.copytree(Path(spanwatch.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


def run_beside(package, script):
    env = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache"), "NUMBA_CACHE_LOCATOR_CLASSES": ""}
    return subprocess.check_output([sys.executable, "-Bc", script], cwd=package.parent, env=env, text=True)


def test_a_cache_that_names_a_class_since_renamed_is_ignored(package):
    for name in ("Before", "After"):
        (package / "renamed.py").write_text(RENAMED.format(name=name))
        assert run_beside(package, "from spanwatch.renamed import result; print(result)") == "7\n"


def test_an_edit_three_packages_deep_changes_the_result_of_a_cached_kernel(package):
    deep = package / "a" / "b" / "c"
    deep.mkdir(parents=True)
    (deep / "callee.py").write_text(CALLEE)
    for number, (statement, call) in enumerate(IMPORTS):
        (package / f"caller{number}.py").write_text(CALLER.format(statement=statement, call=call))

    def results(step):
        (deep / "constants.py").write_text(f"STEP = {step}\n")
        return set(run_beside(package, REPORT).splitlines())

    assert [results(1), results(1), results(2)] == [{"1 compiled"}, {"1 cached"}, {"2 compiled"}]


def test_with_bounds_checks_typed_once_refuses_arguments_of_another_type(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    first = typed_once(numba.njit(lambda values: values[0]))
    assert first(np.array([7])) == first(np.array([7, 8])) == 7
    with pytest.raises(TypeError, match="float64"):
        first(np.array([7.0]))
