"""Building, caching and checking tables of words."""

import gzip
import hashlib
import json
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from spanwatch import Model, SpanwatchError
from spanwatch.knowledge import sources
from spanwatch.knowledge.cache import cache_path, load_table
from spanwatch.knowledge.table import decode_table
from spanwatch.knowledge.word_pieces import split_words, sum_pieces
from tests.library.knowledge.made_up import FRUITS, TOOLS, write_model_folder


@pytest.fixture
def folder(tmp_path):
    return write_model_folder(tmp_path / "shop")


@pytest.fixture
def downloads(folder, tmp_path, monkeypatch):
    """The made-up model stands in for the multilingual one. Lists the files that were asked for."""
    asked = []

    def download(repository, name, revision):
        asked.append(name)
        return str(folder / name)

    files = folder / "model.safetensors", folder / "tokenizer.json"
    digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    monkeypatch.setattr(sources, "MULTILINGUAL_BERT", sources.HubModel("made/up", "0", *digests))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return asked


def test_a_table_is_built_once_and_again_if_its_file_is_damaged(downloads):
    table = load_table("multilingual")
    assert load_table("multilingual") == load_table(cache_path("multilingual")) == table
    assert len(downloads) == 2
    cache_path("multilingual").write_bytes(cache_path("multilingual").read_bytes()[:-1])
    with pytest.raises(SpanwatchError, match="damaged"):
        load_table(cache_path("multilingual"))
    assert load_table("multilingual") == table
    assert len(downloads) == 4


def test_a_cache_that_cannot_be_written_is_no_obstacle(downloads, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file")
    assert decode_table(load_table("multilingual")).name == "multilingual"
    assert "XDG_CACHE_HOME" in caplog.text


def test_a_download_with_another_digest_is_refused(downloads, folder):
    (folder / "tokenizer.json").write_text('{"model": {"vocab": {"a": 0}}}')
    with pytest.raises(SpanwatchError, match="not what was published"):
        load_table("multilingual")
    assert not cache_path("multilingual").exists()


def test_a_failed_download_is_one_line(downloads, monkeypatch):
    def fail(*arguments, **options):
        raise ConnectionError("no route\nand more")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(SpanwatchError, match=r"^can't download made/up .*\(no route\).*built$"):
        load_table("multilingual")


def test_like_words_get_like_vectors_and_either_vocabulary_file_serves(folder):
    table = decode_table(load_table(folder))
    assert (table.name, len(table.words)) == ("shop", 300)
    fruit, other_fruit, tool = table.vectors[list(map(table.words.index, [*FRUITS[:2], TOOLS[0]]))].astype(
        int
    )
    assert fruit @ other_fruit > 0 > fruit[:-1] @ tool[:-1]

    expected = load_table(folder)
    pieces = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_bytes("\r\n".join([*pieces, ""]).encode())
    assert load_table(folder) == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), "no WordPiece vocabulary"),
        (
            lambda folder: (folder / "tokenizer.json").write_text('{"model": {"vocab": [["a", 0]]}}'),
            "WordPiece",
        ),
        (
            lambda folder: (folder / "tokenizer.json").write_text('{"model":{"vocab":{"##a":0,"a":999}}}'),
            "fit",
        ),
        (lambda folder: (folder / "model.safetensors").unlink(), "can't read"),
        (lambda folder: (folder / "model.safetensors").write_bytes(gzip.compress(b"x")), "can't read"),
        (lambda folder: save_file({"a": np.ones(2)}, folder / "model.safetensors"), "no word embeddings"),
    ],
)
def test_a_folder_that_is_not_a_model_is_refused(folder, spoil, message):
    spoil(folder)
    with pytest.raises(SpanwatchError, match=message):
        load_table(folder)


@pytest.mark.parametrize("name", ["english", ""])
def test_an_unknown_name_lists_the_choices(name):
    with pytest.raises(SpanwatchError, match="en, multilingual"):
        Model(knowledge=name)


def test_a_word_is_the_sum_of_its_longest_pieces():
    pieces = split_words(["abc", "a", "ax", "acc"], {"?": 0, "a": 1, "ab": 2, "##c": 3, "##b": 4})
    assert sum_pieces(pieces, 10.0 ** np.arange(5)[:, None])[:, 0].tolist() == [1100, 10, 1, 2010]


def test_a_model_with_knowledge_is_used_without_the_builders_packages(folder, tmp_path):
    Model(knowledge=folder).save(tmp_path / "model")
    script = (
        "import sys, spanwatch; spanwatch.Model.load(sys.argv[1]).label('a');"
        "assert not {'huggingface_hub', 'safetensors', 'spacy_lookups_data'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_english_from_the_published_sources_knows_cities_from_days(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = Model(knowledge="en")
    taught = {
        "city": ["Boston", "Paris", "Tokyo", "Denver"],
        "day": ["Monday", "Friday", "Sunday", "Tuesday"],
    }
    for row in zip(*taught.values(), strict=True):
        for label, word in zip(taught, row, strict=True):
            model.learn(f"I like {word}", [(7, 7 + len(word), label)])
    found = model.label_batch(f"I like {word}" for word in ["Chicago", "Thursday", "Madrid", "Saturday"])
    assert [span.label for (span,) in found] == ["city", "day", "city", "day"]
