"""Streams of records from files. A reader splits one format into records, and the parser checks them."""

from spanwatch.formats.items import BadLine
from spanwatch.formats.reading import (
    FORMATS,
    FileBatch,
    ReadOptions,
    read_batches,
    read_documents,
    read_training,
    read_unlabeled,
)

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
