"""Records written in each format that spanwatch reads."""

import csv
import gzip
import io
import json
from collections.abc import Callable, Iterator

import msgspec

from benchmarks.data import texts
from benchmarks.data.records import Records, innermost, messages, strings
from spanwatch.records import TrainingRecord


def in_every_format(records: Records) -> Iterator[tuple[str, str, str, dict[str, str], bytes]]:
    """The same texts in each format: its name, the kind of record, the suffix, options, and the content."""
    labeled, plain = list(messages(records, labeled=True)), "\n".join(map(str, strings(records))).encode()
    yield "JSON Lines, unlabeled", "unlabeled", ".jsonl", {}, b"\n".join(messages(records, labeled=False))
    yield "JSON Lines, labeled", "training", ".jsonl", {}, b"\n".join(labeled)
    yield "JSON Lines, labeled, gzip", "training", ".jsonl.gz", {}, gzip.compress(b"\n".join(labeled), 1)
    yield (
        "JSON Lines, documents",
        "documents",
        ".jsonl",
        {},
        b"\n".join(texts.documents(len(records), 15, 30)),
    )
    yield "a JSON array, labeled", "training", ".json", {}, b"[" + b",\n".join(labeled) + b"]"
    yield "plain lines", "unlabeled", ".txt", {}, plain
    yield "lines with `--pattern`", "training", ".txt", {"pattern": r"^(?P<first>\S+)"}, plain
    table = io.StringIO()
    csv.writer(table).writerows([("id", "text"), *enumerate(strings(records))])
    yield "CSV, unlabeled", "unlabeled", ".csv", {}, table.getvalue().encode()
    writers: list[tuple[str, str, Callable[[TrainingRecord], str], str]] = [
        ("markers", ".txt", lambda r: _marked(r, "[{0}]({1})"), "{}"),
        ("XML", ".xml", lambda r: f"<r>{_marked(r, '<{1}>{0}</{1}>')}</r>", "<all>\n{}\n</all>"),
        ("CoNLL", ".conll", _conll, "{}"),
        ("FASTA", ".fasta", _fasta, "{}"),
        ("doccano", ".jsonl", _doccano, "{}"),
        ("Prodigy", ".jsonl", _prodigy, "{}"),
        ("Label Studio", ".jsonl", _label_studio, "{}"),
    ]
    for name, suffix, write, whole in writers:
        yield name, "training", suffix, {}, whole.format("\n".join(map(write, records))).encode()


def _pieces(record: TrainingRecord) -> Iterator[tuple[str, str | None]]:
    text, at = str(record.string), 0
    for span in innermost(record):
        yield from ((text[at : span.start], None), (text[span.start : span.end], span.label))
        at = span.end
    yield text[at:], None


def _marked(record: TrainingRecord, mark: str) -> str:
    return "".join(mark.format(text, label) if label else text for text, label in _pieces(record))


def _conll(record: TrainingRecord) -> str:
    return "".join(
        f"{word}\t{'BI'[at > 0] + '-' + label if label else 'O'}\n"
        for text, label in _pieces(record)
        for at, word in enumerate(text.split())
    )


def _fasta(record: TrainingRecord) -> str:
    tags = "".join((label or ".")[0] * len(text) for text, label in _pieces(record))
    return f">entry\n{''.join('ACGT'[ord(letter) % 4] for letter in str(record.string))}\n{tags}"


def _doccano(record: TrainingRecord) -> str:
    return json.dumps({"text": record.string, "label": [[s.start, s.end, s.label] for s in record.spans]})


def _prodigy(record: TrainingRecord) -> str:
    spans = msgspec.to_builtins(record.spans)
    return json.dumps(
        {"text": record.string, "spans": spans, "answer": "accept", "_input_hash": 1, "_task_hash": 1}
    )


def _label_studio(record: TrainingRecord) -> str:
    values = [{"start": span.start, "end": span.end, "labels": [span.label]} for span in record.spans]
    result = [{"type": "labels", "value": value} for value in values]
    return json.dumps({"data": {"text": record.string}, "annotations": [{"result": result}]})
