"""A snapshot as a file of its own. It labels as a model file does, but can't learn."""

import os
from pathlib import Path

import msgspec

from spanwatch.atomic_files import write_atomically
from spanwatch.errors import BadModel
from spanwatch.labeling.envelope import holds, seal, unsealed
from spanwatch.labeling.inference.snapshot import Snapshot
from spanwatch.labeling.model import Model


class _ExportedSnapshot(msgspec.Struct):
    snapshot: bytes
    resources: dict[str, bytes]  # By digest.


def save_snapshot(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    write_atomically(
        path, seal("export", _ExportedSnapshot(snapshot.to_bytes(), snapshot.extractor.resources()))
    )


def load_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    """From a file that `save_snapshot` or `Model.save` wrote."""
    data = Path(path).read_bytes()
    try:
        if not holds("export", data):
            return Model.from_bytes(data).snapshot()
        with unsealed("export", data, _ExportedSnapshot) as exported:
            return Snapshot.from_bytes(exported.snapshot, exported.resources)
    except BadModel as error:
        raise BadModel(f"{path}: {error}") from None
