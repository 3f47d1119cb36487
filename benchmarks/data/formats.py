"""Records written in each format that spanwatch reads."""

import csv
import gzip
import io
import json
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import texts
from benchmarks.data.records import Records, innermost, messages, strings
from spanwatch.records import Span, TrainingRecord

Columns = dict[str, list[Any]]


class Sample(NamedTuple):
    name: str
    kind: str  # Of its records.
    suffix: str
    content: bytes
    options: dict[str, str] = {}  # noqa: RUF012


def in_every_format(records: Records) -> Iterator[Sample]:
    """The same records in each format. JSON Lines comes first for each kind of record."""
    yield from _labeled(records)
    yield Sample("JSON Lines", "unlabeled", ".jsonl", b"\n".join(messages(records, labeled=False)))
    yield Sample("Plain lines", "unlabeled", ".txt", "\n".join(map(str, strings(records))).encode())
    yield from _tables("unlabeled", {"text": strings(records)})
    yield from _documents(len(records))


def _labeled(records: Records) -> Iterator[Sample]:
    lines = list(messages(records, labeled=True))
    yield Sample("JSON Lines", "training", ".jsonl", b"\n".join(lines))
    yield Sample("JSON Lines, gzip", "training", ".jsonl.gz", gzip.compress(b"\n".join(lines), 1))
    yield Sample("A JSON array", "training", ".json", b"[" + b",\n".join(lines) + b"]")
    plain = "\n".join(map(str, strings(records))).encode()
    yield Sample("Lines with `--pattern`", "training", ".txt", plain, {"pattern": r"^(?P<first>\S+)"})
    writers: list[tuple[str, str, Callable[[TrainingRecord], str], str]] = [
        ("Markers", ".txt", lambda r: _marked(r, "[{0}]({1})"), "{}"),
        ("XML", ".xml", lambda r: f"<r>{_marked(r, '<{1}>{0}</{1}>')}</r>", "<all>\n{}\n</all>"),
        ("CoNLL", ".conll", lambda r: "".join(f"{word}\t{tag}\n" for word, tag in _tagged(r)), "{}"),
        ("IOB, a sentence to a line", ".iob", lambda r: " ".join(map("|".join, _tagged(r))), "{}"),
        ("CSV, a token to a row", ".csv", _token_rows, "sentence,word,tag\n{}"),
        ("Tokens and tags", ".jsonl", _tokens_and_tags, "{}"),
        ("FASTA", ".fasta", _fasta, "{}"),
        ("doccano", ".jsonl", _doccano, "{}"),
        ("Prodigy", ".jsonl", _prodigy, "{}"),
        ("Label Studio", ".jsonl", _label_studio, "{}"),
        ("Presidio", ".jsonl", _presidio, "{}"),
    ]
    for name, suffix, write, whole in writers:
        yield Sample(name, "training", suffix, whole.format("\n".join(map(write, records))).encode())
    spans = [msgspec.json.encode(record.spans).decode() for record in records]
    yield from _tables("training", {"text": strings(records), "spans": spans})


def _documents(count: int) -> Iterator[Sample]:
    lines = texts.documents(count, 15, 30)
    yield Sample("JSON Lines", "documents", ".jsonl", b"\n".join(lines))
    rows = list(map(json.loads, lines))
    times = [datetime.fromisoformat(row["time"]).replace(tzinfo=None) for row in rows]
    yield from _tables("documents", {"time": times, "text": [row["text"] for row in rows]})
    log = "\n".join(f"{time:%b %d %H:%M:%S} {row['text']}" for time, row in zip(times, rows, strict=True))
    pattern = r"^(?P<time>\w+ \d+ \S+) (?P<text>.*)"
    yield Sample("syslog with `--pattern`", "documents", ".log", log.encode(), {"pattern": pattern})


def _tables(kind: str, columns: Columns) -> Iterator[Sample]:
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text := io.StringIO()).writerows(rows)
    yield Sample("CSV", kind, ".csv", text.getvalue().encode())
    pq.write_table(pa.table(columns), parquet := io.BytesIO())
    yield Sample("Parquet", kind, ".parquet", parquet.getvalue())
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append(row)
    workbook.save(excel := io.BytesIO())
    yield Sample("Excel", kind, ".xlsx", excel.getvalue())


def _pieces(record: TrainingRecord) -> Iterator[tuple[str, str | None]]:
    text, at = str(record.string), 0
    for span in innermost(record):
        yield from ((text[at : span.start], None), (text[span.start : span.end], span.label))
        at = span.end
    yield text[at:], None


def _marked(record: TrainingRecord, mark: str) -> str:
    return "".join(mark.format(text, label) if label else text for text, label in _pieces(record))


def _tagged(record: TrainingRecord) -> list[tuple[str, str]]:
    return [
        (word, f"{'I' if at else 'B'}-{label}" if label else "O")
        for text, label in _pieces(record)
        for at, word in enumerate(text.split())
    ]


def _token_rows(record: TrainingRecord) -> str:
    csv.writer(text := io.StringIO()).writerows([id(record), *pair] for pair in _tagged(record))
    return text.getvalue().rstrip()


def as_brat(records: Records, folder: Path, per_document: int) -> Records:
    """Writes documents of several records into the folder, and returns them."""
    folder.mkdir()
    documents = []
    for first in range(0, len(records), per_document):
        text, spans = "", []
        for record in records[first : first + per_document]:
            spans += [Span(len(text) + s.start, len(text) + s.end, s.label) for s in record.spans]
            text += f"{record.string}\n"
        lines = [f"T{n}\t{s.label} {s.start} {s.end}\t{text[s.start : s.end]}" for n, s in enumerate(spans)]
        (folder / f"{first}.txt").write_text(text, "utf-8")
        (folder / f"{first}.ann").write_text("\n".join(lines), "utf-8")
        documents.append(TrainingRecord(text, spans))
    return documents


def _tokens_and_tags(record: TrainingRecord) -> str:
    tokens, tags = zip(*_tagged(record), strict=True)
    return json.dumps({"tokens": tokens, "ner_tags": tags})


def _presidio(record: TrainingRecord) -> str:
    spans = [
        {
            "entity_type": span.label,
            "entity_value": record.string[span.start : span.end],
            "start_position": span.start,
            "end_position": span.end,
        }
        for span in record.spans
    ]
    return json.dumps({"full_text": record.string, "spans": spans})


def _fasta(record: TrainingRecord) -> str:
    tags = "".join((label or ".")[0] * len(text) for text, label in _pieces(record))
    return f">entry\n{''.join('ACGT'[ord(letter) % 4] for letter in str(record.string))}\n{tags}"


def _doccano(record: TrainingRecord) -> str:
    exported = {"text": record.string, "label": [[s.start, s.end, s.label] for s in record.spans]}
    return json.dumps(exported if record.spans else exported | {"spans": []})


def _prodigy(record: TrainingRecord) -> str:
    spans = msgspec.to_builtins(record.spans)
    return json.dumps(
        {"text": record.string, "spans": spans, "answer": "accept", "_input_hash": 1, "_task_hash": 1}
    )


def _label_studio(record: TrainingRecord) -> str:
    values = [{"start": span.start, "end": span.end, "labels": [span.label]} for span in record.spans]
    result = [{"type": "labels", "value": value} for value in values]
    return json.dumps({"data": {"text": record.string}, "annotations": [{"result": result}]})
