"""Generated texts: labeled ones, and documents. Every word in them is made up."""

import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import pairwise, product

import msgspec
import numpy as np

from benchmarks.data.records import joined
from spanwatch.records import Span, TrainingRecord
from spanwatch_services.demo.orders import order_messages

DAY = 86_400
FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
_SYLLABLES = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]


def vocabulary(size: int) -> list[str]:
    """Different words, the shortest first."""
    words: list[str] = []
    for syllables in (1, 2, 3):
        words += map("".join, product(_SYLLABLES, repeat=syllables))
        if len(words) >= size:
            break
    return words[:size]


def orders(seed: int = 0) -> Iterator[TrainingRecord]:
    """The demo's messages: 12 labels, some nested."""
    for message in order_messages(seed):
        yield TrainingRecord(message["text"], msgspec.convert(message["spans"], list[Span]))


def logs(seed: int = 0) -> Iterator[TrainingRecord]:
    """Lines from 300 templates, some far commoner than others, with their variable parts marked."""
    rng, words = random.Random(seed), vocabulary(1_500)
    variables: list[Callable[[], str]] = [
        lambda: str(rng.randrange(10 ** rng.randint(1, 6))),
        lambda: f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(256)}",
        lambda: f"{rng.getrandbits(32):08x}",
        lambda: "/" + "/".join(rng.choices(words, k=rng.randint(1, 4))),
        lambda: rng.choice(words),
    ]
    constants = [*words[:300], *map(str, range(10)), *":=,-" * 10]
    templates = [
        [rng.choice(variables if rng.random() < 0.25 else constants) for _ in range(rng.randint(4, 14))]
        for _ in range(300)
    ]
    while True:
        parts = templates[int(len(templates) * rng.random() ** 2)]
        yield joined(((part, None) if isinstance(part, str) else (part(), "variable") for part in parts), " ")


def many_labels(labels: int, seed: int = 0) -> Iterator[TrainingRecord]:
    """Three spans a record. A label has its own cue word, and 20 words that it shares with its neighbors."""
    rng, words = random.Random(seed), vocabulary(2_000 + 11 * labels)
    while True:
        pieces: list[tuple[str, str | None]] = []
        for label in rng.choices(range(labels), k=3):
            own = words[1_000 + labels + 10 * label :][:20]
            pieces.append((" ".join([*rng.choices(words[:1_000], k=2), words[1_000 + label]]), None))
            pieces.append((" ".join(rng.choices(own, k=2)), f"label{label}"))
        yield joined(pieces, " ")


def nested(depth: int, seed: int = 0) -> Iterator[TrainingRecord]:
    """Spans within spans, `depth` deep, each between brackets and with two words on each side of the next."""
    rng, words = random.Random(seed), vocabulary(1_000)
    while True:
        openings = ["( {} {} ".format(*rng.choices(words, k=2)) for _ in range(depth)]
        closings = [" {} {} )".format(*rng.choices(words, k=2)) for _ in range(depth)]
        text = "".join([*openings, rng.choice(words), *reversed(closings)])
        spans, start, end = [], 0, len(text)
        for level in range(depth):
            spans.append(Span(start, end, f"level{level}"))
            start, end = start + len(openings[level]), end - len(closings[level])
        yield TrainingRecord(text, spans)


def documents(count: int, words_each: int, days: int, seed: int = 0) -> list[bytes]:
    """Messages in time order, from Zipf's law over words and stock phrases. Every fifth day has a story."""
    rng = np.random.default_rng(seed)
    words = np.array(vocabulary(100_000), object)

    def zipf(size: int, draws: int) -> np.ndarray:
        return (size ** rng.random(draws)).astype(np.int64) - 1

    units = words.copy()
    for rank in range(50, len(units), 4):
        units[rank] = " ".join(words[zipf(len(words), 2 + rank % 3)])
    sizes = rng.poisson(words_each / 1.3, count).clip(1)
    drawn = units[zipf(len(units), sizes.sum())].tolist()
    messages = []
    for number, (start, end) in enumerate(pairwise([0, *sizes.cumsum().tolist()])):
        day, text = days * number / count, " ".join(drawn[start:end])
        if int(day) % 5 == 4 and number % 20 == 0:
            text += " " + " ".join(words[-4 * int(day) :][:4])
        time = datetime.fromtimestamp(int(FIRST_DAY + DAY * day), UTC)
        messages.append(msgspec.json.encode({"id": number, "time": time, "text": text}))
    return messages
