"""What short frames and fields cost the detector, and how often it alerts on a shuffled stream."""

import random
from functools import partial
from pathlib import Path

from msgspec.json import decode, encode
from msgspec.structs import replace

from benchmarks.bench import Bench
from benchmarks.measure import command_cost, header, median, number, ratios, row, spread
from spanwatch.events import detect_events
from spanwatch.parsing.parser import Parser
from spanwatch.records import Document

_SHUFFLES = 3


def alert_costs(bench: Bench) -> None:
    """`spanwatch events` in five-minute frames, and with two watched fields, beside daily frames."""
    header(
        "CPU time of `events`, as multiples of that in daily frames.",
        *("Set", "Five-minute frames", "Documents in each", "Their cost", "More for each frame"),
        "With a value and a number",
    )
    for name, messages in bench.document_sets():
        rng, frames = random.Random(0), len({document.time // 300 for document in _documents(messages)})
        with_fields = (
            encode(decode(message) | {"host": rng.randrange(50), "ms": rng.gauss(90, 9)})
            for message in messages
        )
        plain, fields = bench.file("documents.jsonl", messages), bench.file("fields.jsonl", with_fields)
        daily, short, watched = bench.in_turn(
            partial(_seconds, plain, "--frame", "1d"),
            partial(_seconds, plain, "--frame", "5m"),
            partial(_seconds, fields, "--frame", "1d", "--watch", "host", "--watch", "ms"),
        )
        row(
            *(name, frames, number(len(messages) / frames), spread(ratios(short, daily), "x")),
            median((1e6 * (more - less) / frames for more, less in zip(short, daily, strict=True)), " µs"),
            spread(ratios(watched, daily), "x"),
        )


def _seconds(file: Path, *flags: str) -> float:
    return command_cost(["events", *flags], file).cpu


def false_alerts(bench: Bench) -> None:
    """Events on streams whose texts are dealt at random over their times, so that each is false."""
    header("Events in daily frames of shuffled streams.", "Set", "Frames", "Events")
    for name, messages in bench.document_sets():
        documents, events = _documents(messages), 0
        for seed in range(_SHUFFLES):
            dealt = random.Random(seed).sample(documents, len(documents))
            shuffled = [replace(text, time=slot.time) for slot, text in zip(documents, dealt, strict=True)]
            events += sum(alert.kind == "event" for alert in detect_events(shuffled, "1d"))
        row(name, _SHUFFLES * len({document.time // 86400 for document in documents}), events)


def _documents(messages: list[bytes]) -> list[Document]:
    return list(Parser().document_batch(messages).records)
