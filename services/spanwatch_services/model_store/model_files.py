"""Model files, with a missing file or a full disk put in one line."""

from pathlib import Path

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Model


def load_model(path: Path) -> Model:
    try:
        return Model.load(path)
    except OSError as error:
        raise SpanwatchError(f"can't read the model {path}: {error.strerror}") from None


def save_model(model: Model, path: Path) -> None:
    try:
        model.save(path)
    except OSError as error:
        raise SpanwatchError(f"can't write {path}: {error.strerror}") from None
