"""Chooses each file's reader and passes its messages through the parser."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from spanwatch.errors import BadRecord
from spanwatch.formats.source import BadLine, FilePath, opened
from spanwatch.parsing import STANDARD, Fields, Parser
from spanwatch.records import Document, TrainingRecord, UnlabeledRecord

Kind = Literal["training", "unlabeled", "documents"]
Paths = FilePath | Iterable[FilePath]
FORMATS = ("jsonl",)


class ReadOptions(TypedDict, total=False):
    format: str | None
    fields: Fields
    pattern: str | None
    encoding: str | None
    on_bad: Callable[[BadLine], None] | None


class Batch(NamedTuple):
    file: str
    lines: Any
    records: list[Any]


def read_training(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[TrainingRecord]:
    return (record for batch in read_batches(paths, "training", **options) for record in batch.records)


def read_unlabeled(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[UnlabeledRecord]:
    return (record for batch in read_batches(paths, "unlabeled", **options) for record in batch.records)


def read_documents(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[Document]:
    return (record for batch in read_batches(paths, "documents", **options) for record in batch.records)


def read_batches(paths: Paths, kind: Kind, **options: Unpack[ReadOptions]) -> Iterator[Batch]:
    parser = Parser(options.get("fields", STANDARD))
    parse: Any = parser.document if kind == "documents" else getattr(parser, kind)
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        with opened(path, options.get("encoding")) as source:
            for first, values in source.blocks():
                batch = Batch(source.name, [], [])
                for line, value in enumerate(values, first):
                    if value.strip():
                        try:
                            batch.records.append(parse(value))
                        except BadRecord as error:
                            raise source.bad(line, error) from None
                        batch.lines.append(line)
                yield batch
