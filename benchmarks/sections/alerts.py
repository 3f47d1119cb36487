"""What short frames and fields cost the detector, and how often it alerts on a shuffled stream."""

import random
from functools import partial

from msgspec.structs import replace

from benchmarks.bench import Bench
from benchmarks.measure import cpu_seconds, header, median, ratios, row, spread
from spanwatch.events import detect_events, warm_up
from spanwatch.parsing.parser import Parser
from spanwatch.records import Document

_SHUFFLES = 3


def alert_costs(bench: Bench) -> None:
    """`detect_events` in five-minute frames, and with two watched fields, beside daily frames."""
    header(
        "The detector's CPU time, as multiples of that in daily frames.",
        *("Set", "Documents/s in daily frames", "Five-minute frames", "With a value and a number"),
    )
    warm_up()
    for name, messages in bench.document_sets():
        plain, rng = _documents(messages), random.Random(0)
        with_fields = [replace(d, watched={"host": rng.randrange(50), "ms": rng.gauss(90, 9)}) for d in plain]
        daily, short, watched = bench.in_turn(
            partial(cpu_seconds, detect_events, plain, "1d"),
            partial(cpu_seconds, detect_events, plain, "5m"),
            partial(cpu_seconds, detect_events, with_fields, "1d"),
        )
        rate = median(len(plain) / seconds for seconds in daily)
        row(name, rate, spread(ratios(short, daily), "x"), spread(ratios(watched, daily), "x"))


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
