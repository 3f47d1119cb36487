"""Each file reader and table interface beside JSON Lines."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks.bench import Bench
from benchmarks.data import texts
from benchmarks.data.formats import as_brat, in_every_format
from benchmarks.data.records import strings
from benchmarks.measure import cpu_seconds, header, median, ratios, row, spread
from spanwatch import LogParser, Masker, Model, tables
from spanwatch.formats import read_batches

_RECORDS = 15_000
_MESSAGES_PER_BRAT_FILE = 50
_KINDS = {"training": "Labeled", "unlabeled": "Unlabeled", "documents": "Documents"}


def readers(bench: Bench) -> None:
    """Each file reader beside that of JSON Lines, on the same records."""
    header("Reading, per CPU second.", "Records", "Format", "Records/s", "Share of JSON Lines' rate")
    logging.getLogger("spanwatch").setLevel(logging.ERROR)
    yardsticks: dict[str, Callable[[], int]] = {}
    orders = list(islice(texts.orders(), _RECORDS))
    for number, sample in enumerate(in_every_format(orders)):
        (file := bench.scratch / f"input-{number}{sample.suffix}").write_bytes(sample.content)
        read = partial(_count, file, sample.kind, sample.options)
        _compare(bench, _KINDS[sample.kind], sample.name, read, yardsticks.setdefault(sample.kind, read))
    folder = bench.scratch / "brat"
    file = bench.records_file("long", as_brat(orders, folder, _MESSAGES_PER_BRAT_FILE), labeled=True)
    reads = (partial(_count, path, "training", {}) for path in (folder, file))
    _compare(bench, f"Labeled, of {_MESSAGES_PER_BRAT_FILE} messages", "brat", *reads)


def _compare(bench: Bench, kind: str, name: str, *reads: Callable[[], int]) -> None:
    """The last read is that of JSON Lines. Each takes a few milliseconds, so its best of three counts."""
    count = reads[0]()
    ours, theirs = bench.in_turn(*(partial(_least_seconds, read) for read in reads))
    share = "" if reads[0] is reads[1] else spread(ratios(theirs, ours))
    row(kind, name, median(count / each for each in ours), share)


def _least_seconds(work: Callable[[], object]) -> float:
    return min(cpu_seconds(work) for _ in range(3))


def data_frames(bench: Bench) -> None:
    """`spanwatch.tables` beside the same job on JSON Lines, from the file to labeled JSON in memory."""
    libraries = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "Arrow": pa.table}
    header("Tables, as a share of JSON Lines' rate.", "Function", "JSON Lines: records/s", *libraries)
    orders = list(islice(texts.orders(), _RECORDS))
    model, masker, parser = Model(), Masker(), LogParser()
    model.learn_batch(orders[:3000])
    snapshot = model.snapshot()
    plain = {"text": strings(orders)}
    spans = plain | {"spans": [msgspec.to_builtins(record.spans) for record in orders]}
    logs = {"text": strings(list(islice(texts.logs(), _RECORDS // 30))) * 30}
    documents = pd.DataFrame(map(msgspec.json.decode, texts.documents(_RECORDS, 15, 30)))
    timed = {"text": list(documents.text), "time": list(pd.to_datetime(documents.time, format="ISO8601"))}
    parse_logs = partial(tables.parse_logs, parser=parser)
    jobs: list[tuple[str, dict[str, Any], str, Callable[[Any], Any], Callable[[Any], Any]]] = [
        ("label", plain, "unlabeled", snapshot.label_records, partial(tables.label, model=snapshot)),
        ("mask", plain, "unlabeled", masker.mask_parsed, partial(tables.mask, masker=masker)),
        ("parse_logs", logs, "unlabeled", lambda records: parser.parse_json(records.strings), parse_logs),
        ("training_records", spans, "training", len, tables.training_records),
        ("documents", timed, "documents", len, tables.documents),
    ]
    for name, columns, kind, on_records, on_table in jobs:
        lines = [msgspec.json.encode(each) for each in pl.DataFrame(columns).to_dicts()]
        from_file = partial(_each_batch, bench.file("rows.jsonl", lines), kind, on_records)
        runs = [from_file, *(partial(on_table, make(columns)) for make in libraries.values())]
        for run in runs:
            run()
        theirs, *ours = bench.in_turn(*(partial(cpu_seconds, run) for run in runs))
        shares = [spread(ratios(theirs, seconds)) for seconds in ours]
        row(f"`{name}`", median(_RECORDS / seconds for seconds in theirs), *shares)


def _count(file: Path, kind: Any, options: dict[str, Any]) -> int:
    return sum(len(batch.records) for batch in read_batches(file, kind, **options))


def _each_batch(file: Path, kind: Any, work: Callable[[Any], Any]) -> list[Any]:
    return [work(batch.records) for batch in read_batches(file, kind)]
