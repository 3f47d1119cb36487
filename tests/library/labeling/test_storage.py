import errno
import json
import lzma
import os
import pickle
import random
import subprocess
import sys

import pytest
import xxhash

from spanwatch import BadModel, Model, Span, TrainingRecord
from spanwatch.labeling import Snapshot, envelope
from tests.library.labeling.examples import orders, retractions, trained
from tests.library.labeling.stored_samples import SAMPLES, sample_facts

RECORDS = orders(400)
OPTIONS = [{}, {"tokens": "chars"}, {"window": 150}, {"max_counters": 8000}]


@pytest.mark.parametrize("options", OPTIONS)
def test_batches_and_restarts_do_not_change_the_model(options):
    records = [*RECORDS, TrainingRecord("a b " * 200, [Span(2, 601, "long")])]
    if "max_counters" not in options:
        records += retractions(RECORDS[-20:])
    rng, model, at = random.Random(0), Model(**options), 0
    state, changes = model.to_bytes(), []
    while at < len(records):
        size = rng.choice([1, 2, 7, 60])
        assert model.learn_batch(records[at : at + size]) == []
        changes.append(model.take_changes())
        at += size
        if rng.random() < 0.3:
            model = Model.from_bytes(state, changes)
        if rng.random() < 0.1:
            state, changes = model.to_bytes(), []
    whole = trained(records, **options)
    assert Model.from_bytes(state, changes).to_bytes() == whole.to_bytes()
    assert model.snapshot().id == whole.snapshot().id


@pytest.mark.slow
def test_fresh_and_cached_kernels_make_the_same_model(tmp_path):
    """Bounds checks are left off, because they change what the compiler does."""
    script = "from tests.library.labeling.examples import *; print(trained(orders(300)).snapshot().id)"
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"}
    fresh, cached = (
        subprocess.run(
            [sys.executable, "-c", script], env=env, cwd=SAMPLES.parents[3], capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert (b"Compiling" in fresh.stderr, b"Compiling" in cached.stderr) == (True, False)
    assert fresh.stdout == cached.stdout


def test_changes_follow_the_batch_and_not_the_model():
    model = trained(orders(3000))
    model.take_changes()
    model.learn_batch(orders(1, seed=1))
    assert len(model.take_changes()) < len(model.to_bytes()) / 50


@pytest.mark.parametrize("paper", [False, True])
def test_saved_models_and_snapshots_label_alike(tmp_path, paper):
    model, texts = trained(RECORDS[:100], paper=paper), [record.string for record in RECORDS]
    model.learn("\ud800 \ud800", [])
    model.save(tmp_path / "model")
    snapshot = Snapshot.from_bytes(model.snapshot().to_bytes())
    assert snapshot.id == model.snapshot().id
    expected = model.label_batch(texts, confidence=True)
    assert Model.load(tmp_path / "model").label_batch(texts, confidence=True) == expected
    assert snapshot.label_batch(texts, confidence=True) == expected
    assert pickle.loads(pickle.dumps(model)).label_batch(texts, confidence=True) == expected


def test_a_full_disk_leaves_the_earlier_file_and_its_rights(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    path.touch(0o600)
    trained(RECORDS[:3]).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        trained(RECORDS[:9]).save(path)
    assert (Model.load(path).records, list(tmp_path.iterdir()), path.stat().st_mode & 0o777) == (
        3,
        [path],
        0o600,
    )


def test_what_is_wrong_with_a_file_is_named(tmp_path):
    model = trained(RECORDS[:3])
    good = model.to_bytes()
    for data, words in [
        (b"", "not a spanwatch model"),
        (b'{"text": "a record, not a model", "spans": []}', "not a spanwatch model"),
        (good[:-1], "cut short"),
        (good[:-1] + bytes([good[-1] ^ 1]), "damaged"),
        (good[:17] + b"\x63" + good[18:], "format 99.*upgrade"),
        (model.snapshot().to_bytes(), "not a model"),
    ]:
        (tmp_path / "file").write_bytes(data)
        with pytest.raises(BadModel, match=f"file: .*{words}"):
            Model.load(tmp_path / "file")


@pytest.mark.slow
@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("kind", [Model, Snapshot])
def test_damage_behind_a_valid_checksum_is_refused_or_harmless(kind, paper):
    """`make test` turns on numba's bounds checks, so a stray index would raise here."""
    records = [TrainingRecord("a b c", [Span(0, 3, "x"), Span(2, 3, "y")]), TrainingRecord("c", [])] * 2
    model, rng, refused = trained(records, paper=paper), random.Random(0), 0
    good, header = (model if kind is Model else model.snapshot()).to_bytes(), envelope._HEADER.size
    for _ in range(400):
        body = bytearray(good[header:])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(rng.choice([len(body), min(len(body), 900)]))
            body[rng.choice([at, -at])] = rng.choice([0, 1, 2, 127, 255, rng.randrange(256)])
        try:
            loaded = kind.from_bytes(good[: header - 16] + xxhash.xxh3_128_digest(body) + body)
            assert all(0 <= span.start < span.end <= 7 for span in loaded.label("a b c d", confidence=True))
            if kind is Model:
                loaded.learn_batch(records)
        except BadModel:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (version, name)
        for version in range(3, envelope.VERSION + 1)
        for name in json.loads((SAMPLES / f"{version}.json").read_text())
    ],
)
def test_a_model_file_of_every_format_opens_whole(name, version):
    """These samples never change. A new format adds its own."""
    model = Model.from_bytes(lzma.decompress((SAMPLES / f"{version}-{name}.model.xz").read_bytes()))
    assert sample_facts(model) == json.loads((SAMPLES / f"{version}.json").read_text())[name]
    assert model.learn_batch(RECORDS[6:9]) == []
    assert Model.from_bytes(model.to_bytes()).snapshot().id == model.snapshot().id
