"""Log templates beside Drain3."""

import re
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks.bench import Bench
from benchmarks.data import logs
from benchmarks.data.logs import Line
from benchmarks.measure import command_cost, cpu_seconds, header, median, percent, ratios, row, spread
from benchmarks.peers import drain
from spanwatch import LogParser

Record = dict[str, Any]

_DRAIN_SIMILARITIES = (0.4, 0.6, 0.8, 0.9)
_TIMED_CHARACTERS = 20_000_000
_PEER_LINES = 5_000


class Scores(NamedTuple):
    grouping: float  # GA: the share of lines whose group has just the lines of their true template.
    groups: float  # FGA: the F1 of such groups.
    values: float  # PA: the share of lines in which just the right words are variable.

    def __str__(self) -> str:
        return " / ".join(map(percent, self))


def log_quality(bench: Bench) -> None:
    """Templates of raw lines beside Drain3's, on Loghub if the data folder has it."""
    sets = _samples(bench) or {"generated": logs.generated(5_000)}
    ours = {name: _score(lines, LogParser().parse(_raw(lines))) for name, lines in sets.items()}
    streamed = {name: _score(lines, _one_by_one(lines)) for name, lines in sets.items()}
    columns = [ours, streamed, _best_drain(sets), _best_drain({n: _messages(s) for n, s in sets.items()})]
    titles = "spanwatch", "One line at a time", "Drain3", "Drain3, with the header cut for it"
    header("GA / FGA / PA in percent. Drain3 has the similarity that is best on these sets.", "Log", *titles)
    for name in sets:
        row(name, *(column[name] for column in columns))
    row("Mean", *(_mean(column.values()) for column in columns))


def log_speed(bench: Bench) -> None:
    """`spanwatch logs` and `LogParser` beside Drain3."""
    columns = "Log", "Lines", "Characters a line", "Drain3", "`logs`", "Ratio", "`parse_json`", "`parse`"
    header("Lines per CPU second, starting with no templates.", *columns)
    count = _TIMED_CHARACTERS // 100
    sets = {
        "generated": _raw(logs.generated(count)),
        "generated, 2,000 names": _raw(logs.generated(count, name_count=2_000)),
        "generated, JSON": _raw(logs.generated(count, as_json=True)),
        "generated, long": _raw(logs.generated(count // 2, long=True)),
        "generated, long, 2,000 names": _raw(logs.generated(count // 2, long=True, name_count=2_000)),
    }
    if samples := _samples(bench):
        everything = [line for lines in samples.values() for line in lines]
        sets["Loghub, once"] = _raw(everything)
        sets["Loghub, 20 times"] = logs.lengthened(everything, 20 * len(everything))
        if long := [line for line in everything if len(line.line) >= 300]:
            sets["Loghub's longest, repeated"] = logs.lengthened(long, count // 2)
    for name, lines in sets.items():
        _time(bench, name, lines)


def _time(bench: Bench, name: str, lines: list[str]) -> None:
    file = bench.file("app.log", map(str.encode, lines))
    part = lines[:: max(1, len(lines) // _PEER_LINES) | 1]
    LogParser().parse(part)
    theirs, command, as_json, as_dicts = bench.in_turn(
        lambda: len(part) / cpu_seconds(drain.learn, part),
        lambda: len(lines) / command_cost(["logs"], file).net_cpu,
        lambda: len(lines) / cpu_seconds(partial(_in_batches, LogParser().parse_json, lines)),
        lambda: len(lines) / cpu_seconds(partial(_in_batches, LogParser().parse, lines)),
    )
    row(
        *(name, len(lines), sum(map(len, lines)) // len(lines), median(theirs), median(command)),
        *(spread(ratios(rates, theirs), "x") for rates in (command, as_json, as_dicts)),
    )


def _in_batches(parse: Any, lines: list[str]) -> None:
    for at in range(0, len(lines), 2_000):
        parse(lines[at : at + 2_000])


def _samples(bench: Bench) -> dict[str, list[Line]]:
    found = logs.loghub(bench.data) if bench.data else {}
    return {name: lines for name, lines in found.items() if bench.wants(name)}


def _raw(lines: Iterable[Line]) -> list[str]:
    return [each.line for each in lines]


def _messages(lines: Iterable[Line]) -> list[Line]:
    return [each._replace(line=each.text) for each in lines]


def _one_by_one(lines: Sequence[Line]) -> list[Record]:
    parser = LogParser()
    return [parser.parse([each.line])[0] for each in lines]


def _best_drain(sets: dict[str, list[Line]]) -> dict[str, Scores]:
    tries = [
        {name: _score(lines, drain.parse(_raw(lines), similarity)) for name, lines in sets.items()}
        for similarity in _DRAIN_SIMILARITIES
    ]
    return max(tries, key=lambda scores: sum(_mean(scores.values())))


def _mean(scores: Iterable[Scores]) -> Scores:
    return Scores(*map(statistics.mean, zip(*scores, strict=True)))


def _score(lines: Sequence[Line], records: Sequence[Record]) -> Scores:
    """Groups that `replaces` joins are one group. A line that its true template can't fit has no PA."""
    true, found = _groups(each.template for each in lines), _groups(_last_ids(records))
    right = true & found
    verdicts = []
    for each, record in zip(lines, records, strict=True):
        if (wanted := _true_variable_words(each)) is not None:
            cut = len(each.line) - len(each.text)
            spans = [(span["start"] - cut, span["end"] - cut) for span in record["spans"]]
            verdicts.append(_words_under(each.text, spans) == wanted)
    in_right_groups = sum(map(len, right)) / len(lines)
    return Scores(in_right_groups, 2 * len(right) / (len(true) + len(found)), statistics.fmean(verdicts))


def _last_ids(records: Sequence[Record]) -> list[Hashable]:
    successors = {old: record["template_id"] for record in records for old in record.get("replaces", ())}
    ids = [record["template_id"] for record in records]
    while not successors.keys().isdisjoint(ids):
        ids = [successors.get(id, id) for id in ids]
    return ids


def _groups(keys: Iterable[Hashable]) -> set[frozenset[int]]:
    by_key = defaultdict(set)
    for number, key in enumerate(keys):
        by_key[key].add(number)
    return set(map(frozenset, by_key.values()))


def _true_variable_words(line: Line) -> list[bool] | None:
    text, template = " ".join(line.text.split()), " ".join(line.template.split())
    constants = list(map(re.escape, re.split(r"(?:<\*>)+", template)))
    with_empty_slots = "(.*?)".join(constants).replace(r"\ ", " ?")
    match = re.fullmatch("(.+?)".join(constants), text) or re.fullmatch(with_empty_slots, text)
    return _words_under(text, match.regs[1:]) if match else None


def _words_under(text: str, spans: Iterable[tuple[int, int]]) -> list[bool]:
    covered = {at for start, end in spans for at in range(start, end)}
    return [not covered.isdisjoint(range(*word.span())) for word in re.finditer(r"\S+", text)]
