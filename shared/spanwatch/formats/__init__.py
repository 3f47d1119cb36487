"""Streams of records from files. Each reader turns one format into JSON messages for the parser."""

from spanwatch.formats.reading import (
    FORMATS,
    FileBatch,
    ReadOptions,
    read_batches,
    read_documents,
    read_training,
    read_unlabeled,
)
from spanwatch.formats.stream import BadLine

__all__ = [
    "FORMATS",
    "BadLine",
    "FileBatch",
    "ReadOptions",
    "read_batches",
    "read_documents",
    "read_training",
    "read_unlabeled",
]
