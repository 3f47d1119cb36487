"""Finds a table of words: in the user's cache, in a file, or by building it."""

import logging
import os
from pathlib import Path

import xxhash

from spanwatch.atomic_files import write_atomically
from spanwatch.errors import SpanwatchError, setting
from spanwatch.knowledge import build
from spanwatch.knowledge.sources import BUILT_IN
from spanwatch.knowledge.table import encode_table

_RECIPE = 1  # Raise it when a build's result changes, so that cached tables are built again.
_MAGIC = b"spanwatch words\n"
_DIGEST_BYTES = 16

log = logging.getLogger("spanwatch")


def load_table(knowledge: str | os.PathLike[str]) -> bytes:
    """The encoded table for a built-in name, a BERT-like model's folder, or a file from a cache."""
    if knowledge in BUILT_IN:
        return _built_in_table(str(knowledge))
    path = Path(knowledge)
    if knowledge and path.is_dir():
        return encode_table(build.from_folder(path, path.resolve().name))
    if not path.is_file():
        raise SpanwatchError(
            f"{setting('knowledge')} must be {', '.join(BUILT_IN)}, a model's folder or a table's file,"
            f" not {os.fspath(knowledge)!r}"
        )
    table = _read(path)
    if table is None:
        raise SpanwatchError(f"{path} is not a table of words that spanwatch built, or it is damaged")
    return table


def cache_path(name: str) -> Path:
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(folder, "spanwatch", f"{name}-{_RECIPE}.words")


def _built_in_table(name: str) -> bytes:
    path = cache_path(name)
    if table := _read(path):
        return table
    log.warning("Building the knowledge %r from published models. Later runs read it from %s.", name, path)
    table = encode_table(build.english() if name == "en" else build.multilingual())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _MAGIC + xxhash.xxh3_128_digest(table) + table)
    except OSError as error:
        log.warning(
            "Can't keep it there (%s); set XDG_CACHE_HOME to a folder that can be written.", error.strerror
        )
    return table


def _read(path: Path) -> bytes | None:
    """None if the file is missing or damaged, or is no table."""
    try:
        with path.open("rb", buffering=0) as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                return None
            digest, table = file.read(_DIGEST_BYTES), file.readall()
    except OSError:
        return None
    return table if xxhash.xxh3_128_digest(table) == digest else None
