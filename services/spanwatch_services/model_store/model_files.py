"""Model files, with a missing file or a full disk put in one line."""

from pathlib import Path

from spanwatch.labeling import Model, Snapshot, snapshot_files
from spanwatch_services.errors import explaining_os_errors


def load_model(path: Path) -> Model:
    with explaining_os_errors(f"can't read the model {path}"):
        return Model.load(path)


def load_snapshot(path: Path) -> Snapshot:
    """That of a model file, or an exported one."""
    with explaining_os_errors(f"can't read the model {path}"):
        return snapshot_files.load_snapshot(path)


def save_model(model: Model, path: Path) -> None:
    with explaining_os_errors(f"can't write {path}"):
        model.save(path)


def save_snapshot(snapshot: Snapshot, path: Path) -> None:
    with explaining_os_errors(f"can't write {path}"):
        snapshot_files.save_snapshot(snapshot, path)
