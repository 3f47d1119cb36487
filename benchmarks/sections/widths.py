"""Cost with ten times as many templates, rules, lists, fields or columns, and of a longer text to mask."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from benchmarks.bench import Bench, orders
from benchmarks.data import texts
from benchmarks.data.records import strings
from benchmarks.measure import cpu_seconds, header, median, ratios, row, spread
from spanwatch import LogParser, Masker, Model, tables
from spanwatch.formats import read_unlabeled

Work = Callable[[], object]

_ROWS = 200
_LINES_PER_TEMPLATE = 10


def width_growth(bench: Bench) -> None:
    """Cost at 1x and 10x the templates, rules, lists, fields and columns, and the text to mask."""
    title = "CPU seconds at two sizes, through the library. Linear cost is 10x."
    header(title, "What grows", "Job", "1x", "10x", "Ratio")
    messages = list(map(str, strings(orders(0, 3_000).test)))
    jobs: list[tuple[str, int, str, Callable[[int], Work]]] = [
        ("Templates", 300, "Parse logs", partial(_templates, "")),
        ("Templates that start alike", 300, "Parse logs", partial(_templates, "the worker could not ")),
        ("Fields of a log entry", 30, "Parse logs", _log_fields),
        ("Rules", 5, "Label", partial(_rules, messages)),
        ("Word lists", 5, "Make a model, and label", partial(_lists, messages)),
        ("Characters of one text", 100_000, "Mask", partial(_long_text, messages)),
        ("Text fields", 20, "Mask records", partial(_text_fields, messages)),
        ("Columns", 20, "Mask a pandas table", partial(_masked_table, messages)),
        *(
            ("Columns", 20, f"Read {name}", partial(_table_file, messages, bench.scratch / f"wide{suffix}"))
            for name, suffix in (("CSV", ".csv"), ("Parquet", ".parquet"), ("Excel", ".xlsx"))
        ),
    ]
    for what, size, job, prepare in jobs:
        small, large = prepare(size), prepare(10 * size)
        small()
        once, tenfold = bench.in_turn(partial(cpu_seconds, small), partial(cpu_seconds, large))
        what = f"{what}: {size:,}, then {10 * size:,}"
        row(what, job, median(once), median(tenfold), spread(ratios(tenfold, once), "x"))


def _templates(opening: str, count: int) -> Work:
    dice, words = random.Random(0), texts.vocabulary(5_000)
    statements = [opening + " ".join(dice.choices(words, k=6)) for _ in range(count)]
    lines = [
        f"2024-03-07 09:05:00 INFO {statement} in {dice.randrange(1000)} ms"
        for statement in dice.choices(statements, k=_LINES_PER_TEMPLATE * count)
    ]
    return lambda: LogParser().parse_json(lines)


def _log_fields(count: int) -> Work:
    dice, names = random.Random(0), [f"{word}_count" for word in texts.vocabulary(count)]
    entries = [{"msg": "served"} | {name: dice.randrange(1000) for name in names} for _ in range(5 * _ROWS)]
    lines = [msgspec.json.encode(entry).decode() for entry in entries]
    return lambda: LogParser().parse_json(lines)


def _rules(messages: list[str], count: int) -> Work:
    rules = {f"code{number}": rf"\b{number + 10}[0-9]{{4}}\b" for number in range(count)}
    return partial(Model(rules=rules).label_batch, messages)


def _lists(messages: list[str], count: int) -> Work:
    words = texts.vocabulary(1_000 * count)
    lists = {f"kind{number}": words[number::count] for number in range(count)}
    return lambda: Model(lists=lists).label_batch(messages)


def _long_text(messages: list[str], length: int) -> Work:
    lines = (f"{messages[number % len(messages)]} password=x{number}" for number in range(length // 20))
    return partial(Masker().mask, "\n".join(lines)[:length])


def _wide_rows(messages: list[str], width: int) -> Iterator[dict[str, Any]]:
    """No two cells are equal."""
    dice, names = random.Random(0), ["text", *texts.vocabulary(width - 1)]
    for number in range(_ROWS):
        yield {name: f"{dice.choice(messages)} {name}{number}" for name in names}


def _text_fields(messages: list[str], count: int) -> Work:
    return partial(Masker().mask_records, list(_wide_rows(messages, count)))


def _masked_table(messages: list[str], width: int) -> Work:
    return partial(tables.mask, pd.DataFrame(_wide_rows(messages, width)))


def _table_file(messages: list[str], path: Path, width: int) -> Work:
    table, path = pd.DataFrame(_wide_rows(messages, width)), path.with_stem(f"{path.stem}-{width}")
    write = {".csv": table.to_csv, ".parquet": table.to_parquet, ".xlsx": table.to_excel}[path.suffix]
    write(path, index=False)
    return lambda: list(read_unlabeled(path))
