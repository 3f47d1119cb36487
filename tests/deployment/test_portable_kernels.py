"""The image's `compile` step, on a copy of the library that has never been compiled."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from spanwatch_services.demo.orders import order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages

ROOT = Path(__file__).parents[2]
COMMANDS = [
    "train orders.jsonl --out model --list city=cities.txt --max-counters 1000 --window 300",
    "train orders.jsonl --out paper --paper",
    "label model orders.jsonl --confidence",
    "label paper symbols.jsonl",
    "evaluate model orders.jsonl",
    "pick orders.jsonl --model model",
    "mask orders.jsonl",
    "logs app.log",
    "events support.jsonl --frame 1m --html stories.html",
    "reuse support.jsonl --min-words 3",
    "demo --seconds 0",  # Each kind of worker.
]


@pytest.mark.timeout(900)
def test_after_the_images_compile_step_nothing_is_compiled_again(tmp_path):
    shutil.copytree(ROOT / "shared", tmp_path / "shared", ignore=shutil.ignore_patterns("__pycache__"))
    cache = tmp_path / "cache"
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_CACHE_LOCATOR_CLASSES": ""}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "shared"), str(ROOT / "services")])

    def spanwatch(command):
        arguments = [sys.executable, "-m", "spanwatch_services", *command.split()]
        done = subprocess.run(arguments, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    [step] = re.findall(r"^RUN \S+/spanwatch (compile.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    progress = spanwatch(step)
    assert "Compiling spanwatch" in progress
    assert re.search(r"Compiling kernel \d+, for labeling", progress)

    documents = support_messages(0, 3000, 1000) + support_messages(3000, 300, 120, complaint=COMPLAINTS[1])
    files = {"orders": islice(order_messages(), 500), "support": documents, "symbols": [{"symbols": ["a"]}]}
    for name, records in files.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (tmp_path / "cities.txt").write_text("Oslo\nNew York\n")
    (tmp_path / "app.log").write_text("2024-03-07 09:05:01 INFO [api] GET /orders served in 55 ms\n")
    for command in COMMANDS:
        spanwatch(command)
        assert [path.name for path in cache.rglob("*.nbc")] == [], command
