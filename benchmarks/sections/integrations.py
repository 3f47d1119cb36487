"""The spaCy component and the Spark functions beside the same job on JSON Lines."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import Bench, orders, trained
from benchmarks.data import logs
from benchmarks.data.records import recombined, strings
from benchmarks.measure import cpu_seconds, header, median, ratios, row, spread
from spanwatch import LogParser, Masker
from spanwatch.formats import read_batches
from spanwatch.labeling import Snapshot

_SPACY_RECORDS, _SPARK_RECORDS = 15_000, 40_000


def integrations(bench: Bench) -> None:
    """spaCy and Spark beside the same job on JSON Lines."""
    header("Records per CPU second.", "Interface", "JSON Lines", "Through it", "Share of JSON Lines' rate")
    data = orders()
    snapshot = trained(data).snapshot()
    messages = list(map(str, strings(recombined(data.test, 100 * _SPARK_RECORDS)[:_SPARK_RECORDS])))
    _spacy(bench, snapshot, messages[:_SPACY_RECORDS])
    _spark(bench, snapshot, messages)


def _spacy(bench: Bench, snapshot: Snapshot, messages: list[str]) -> None:
    import spacy

    from spanwatch.integrations.spacy import SpanwatchComponent

    nlp, component = spacy.blank("en"), SpanwatchComponent(None, "spanwatch", set_ents=True)
    component.snapshot = snapshot

    def seconds() -> float:
        docs = list(map(nlp.make_doc, messages))
        return cpu_seconds(lambda: list(component.pipe(docs)))

    _compare(bench, "spaCy, after its tokenizer", messages, snapshot.label_records, seconds)


def _spark(bench: Bench, snapshot: Snapshot, messages: list[str]) -> None:
    from pyspark.sql import SparkSession

    from spanwatch.integrations import spark

    lines = [each.line for each in logs.generated(len(messages))]
    masker, parser = Masker(), LogParser()
    parser.parse_json(lines)
    jobs: list[tuple[str, list[str], Callable[[Any], object], Callable[[Any], Any]]] = [
        ("label", messages, snapshot.label_records, partial(spark.label, model=snapshot)),
        ("mask", messages, masker.mask_parsed, spark.mask),
        (
            "parse_logs",
            lines,
            lambda r: parser.parse_json(r.strings),
            partial(spark.parse_logs, parser=parser),
        ),
    ]
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    options: dict[str, Any] = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # It starts sooner.
    }
    with SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as session:
        for name, texts, on_records, on_table in jobs:
            pq.write_table(pa.table({"text": texts}), path := bench.scratch / f"{name}.parquet")
            writer = on_table(session.read.parquet(str(path))).write.format("noop").mode("overwrite")
            _compare(bench, f"Spark's `{name}`", texts, on_records, partial(_worker_seconds, writer.save))


def _compare(
    bench: Bench, name: str, texts: list[str], work: Callable[[Any], object], seconds: Callable[[], float]
) -> None:
    file = bench.file("texts.jsonl", (msgspec.json.encode({"text": text}) for text in texts))

    def from_file() -> None:
        for batch in read_batches(file, "unlabeled"):
            work(batch.records)

    from_file()
    seconds()
    theirs, ours = bench.in_turn(partial(cpu_seconds, from_file), seconds)
    rates = (median(len(texts) / each for each in runs) for runs in (theirs, ours))
    row(name, *rates, spread(ratios(theirs, ours)))


def _worker_seconds(job: Callable[[], object]) -> float:
    """The CPU time of Spark's Python workers. That of its JVM is left out."""
    before = _python_seconds_below(os.getpid())
    job()
    return _python_seconds_below(os.getpid()) - before


def _python_seconds_below(pid: int) -> float:
    seconds = 0.0
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, listing.read_text().split()):
            name, _, rest = Path(f"/proc/{child}/stat").read_text().rpartition(")")
            if "python" in name:
                seconds += sum(map(int, rest.split()[11:15])) / os.sysconf(
                    "SC_CLK_TCK"
                )  # With ended children.
            seconds += _python_seconds_below(child)
    return seconds
