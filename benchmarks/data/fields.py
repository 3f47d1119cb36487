"""Documents with many fields and values, and logs with many templates. Each spans 100 hours."""

import random
from datetime import UTC, datetime

import msgspec

from benchmarks.data.texts import FIRST_DAY, vocabulary

_SECONDS = 100 * 3600


def with_spans(count: int, fields: int, values: int) -> list[bytes]:
    """Messages of one template, with a span for each field. Every other field is a number."""
    dice, messages = random.Random(0), []
    for number in range(count):
        text, spans = "request", []
        for field in range(fields):
            value = f"{'' if field % 2 else 'v'}{dice.randrange(values)}"
            spans.append({"start": len(text) + 1, "end": len(text) + 1 + len(value), "label": f"f{field}"})
            text += f" {value}"
        document = {"time": _time(number / count), "text": text, "template": "request <*>", "spans": spans}
        messages.append(msgspec.json.encode(document))
    return messages


def log_lines(count: int, templates: int) -> list[bytes]:
    """Lines with an address and a duration. A tenth of the statements are errors."""
    dice, words, lines = random.Random(0), vocabulary(5_000), []
    statements = [
        f"{'INFO' if number % 10 else 'ERROR'} {' '.join(dice.sample(words, 5))}"
        for number in range(templates)
    ]
    for number in range(count):
        address, took = (
            f"10.0.{dice.randrange(256)}.{dice.randrange(256)}",
            round(dice.lognormvariate(4, 0.5)),
        )
        line = f"{_time(number / count)} {dice.choice(statements)} from {address} in {took} ms"
        lines.append(line.encode())
    return lines


def _time(share: float) -> str:
    return datetime.fromtimestamp(int(FIRST_DAY + share * _SECONDS), UTC).isoformat()
