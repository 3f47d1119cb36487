"""spanwatch as users install it, run from outside the checkout."""

import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import tomllib
import zipfile
from itertools import islice
from pathlib import Path

import pytest
from numba.core.caching import InTreeCacheLocator
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dev import ROOT
from dev.programs import GIT
from spanwatch_services.demo.orders import order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.local.workers import clean_environment

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def call(*command, cwd):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Only what the Dockerfile copies, so that the image's build is tried too."""
    folder = tmp_path_factory.mktemp("source")
    allowed = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for line in re.findall(r"^COPY (?!--from)(.+)", DOCKERFILE, re.MULTILINE):
        *names, target = shlex.split(line)
        for name in names:
            assert name in allowed
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, folder / target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, folder / target)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source, cwd=folder)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def git_url(source):
    git = [
        GIT.require(),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=0",
    ]
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Borrows our dependencies, but not our editable install. Both installs share it."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    if cache := os.environ.get("NUMBA_CACHE_DIR"):  # The same source, so it need not be compiled again.
        folder_for = InTreeCacheLocator.get_suitable_cache_subpath
        for module in (ROOT / "shared").rglob("__init__.py"):
            ours = Path(cache, folder_for(module))
            ours.mkdir(parents=True, exist_ok=True)
            Path(cache, folder_for(packages / module.relative_to(ROOT / "shared"))).symlink_to(ours)
    return folder


def test_the_wheel_holds_both_packages_with_their_types_and_the_license(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"spanwatch/py.typed", "spanwatch_services/py.typed"} <= set(names)
    metadata = f"spanwatch-{PROJECT['version']}.dist-info"
    assert f"{metadata}/licenses/LICENSE" in names
    assert {name.partition("/")[0] for name in names} == {"spanwatch", "spanwatch_services", metadata}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_an_install_trains_labels_detects_and_demonstrates(origin, request, environment, tmp_path):
    python, command = environment / "bin" / "python", environment / "bin" / "spanwatch"
    options = ["--no-deps", "--no-build-isolation", "--force-reinstall"]
    call(python, "-m", "pip", "install", *options, request.getfixturevalue(origin), cwd=tmp_path)
    found = call(python, "-c", "import spanwatch; print(spanwatch.__file__)", cwd=tmp_path)
    assert found.startswith(str(environment))
    documents = support_messages(0, 3000, 1000) + support_messages(3000, 300, 120, complaint=COMPLAINTS[1])
    for name, records in {"orders": islice(order_messages(), 500), "support": documents}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (tmp_path / "new.txt").write_text("please ship it to 9 Elm Ave\n")

    demo = call(command, "demo", "--seconds", 0, cwd=tmp_path)
    call(command, "train", "orders.jsonl", "--out", "model", cwd=tmp_path)
    labeled = json.loads(
        call(command, "label", "model", "new.txt", "--html", "page.html", cwd=tmp_path) or "{}"
    )
    alerts = call(command, "events", "support.jsonl", cwd=tmp_path)

    assert "What you saw" in demo
    assert {"start": 18, "end": 27, "label": "address", "text": "9 Elm Ave"} in labeled["spans"]
    assert "9 Elm Ave" in (tmp_path / "page.html").read_text()
    assert COMPLAINTS[1].phrase in alerts


def test_the_lock_file_pins_every_dependency_and_names_no_host():
    text = (ROOT / "requirements.lock").read_text()
    assert "://" not in text
    pins = re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE)
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    for wanted in map(Requirement, PROJECT["dependencies"] + extras):
        if wanted.name == PROJECT["name"]:  # An extra that includes others.
            continue
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions, f"{wanted} is not locked: run `make lock`"
        assert all(version in wanted.specifier for version in versions), f"{wanted}: run `make lock`"
