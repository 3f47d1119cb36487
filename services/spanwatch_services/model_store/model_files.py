"""Model files, with a missing file or a full disk put in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Model, Snapshot, snapshot_files


def load_model(path: Path) -> Model:
    with _explained(f"can't read the model {path}"):
        return Model.load(path)


def load_snapshot(path: Path) -> Snapshot:
    """That of a model file, or an exported one."""
    with _explained(f"can't read the model {path}"):
        return snapshot_files.load_snapshot(path)


def save_model(model: Model, path: Path) -> None:
    with _explained(f"can't write {path}"):
        model.save(path)


def save_snapshot(snapshot: Snapshot, path: Path) -> None:
    with _explained(f"can't write {path}"):
        snapshot_files.save_snapshot(snapshot, path)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpanwatchError(f"{failure}: {error.strerror}") from None
