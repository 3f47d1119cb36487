"""Small made-up streams."""

import random

from spanwatch.records import Document, Span

HOUR, DAY = 3600, 86400
START = 1_700_006_400  # A midnight.
_WORDS = [f"w{n}" for n in range(400)]
_WEIGHTS = [1 / (n + 1) for n in range(400)]


def chatter(rng, words=8):
    return " ".join(rng.choices(_WORDS, _WEIGHTS, k=words))


def frame_of(number, texts, frame=DAY, stream=None):
    """Documents spread over the frame with this number."""
    texts, start = list(texts), START + number * frame
    return [
        Document(text, start + frame * i / len(texts), f"{stream or ''}{number}-{text[:9]}-{i}", stream)
        for i, text in enumerate(texts)
    ]


def background(frames, each=40, frame=DAY, stream=None, seed=2):
    """`frames` is a number of them, or their numbers."""
    rng = random.Random(f"{seed} {stream}")
    numbers = range(frames) if isinstance(frames, int) else frames
    return [d for n in numbers for d in frame_of(n, (chatter(rng) for _ in range(each)), frame, stream)]


def planted(number, phrase, count, frame=DAY, stream=None):
    """Distinct documents that hold the phrase."""
    rng = random.Random(f"{number} {phrase} {stream}")
    return frame_of(
        number, (f"{chatter(rng, 3)} {phrase} {chatter(rng, 3)}" for _ in range(count)), frame, stream
    )


def frame_number(time, frame=DAY):
    return int(time.timestamp() - START) // frame


def leads(alerts):
    return [alert.phrases[0].text for alert in alerts]


def logged(time, template, stream="api", level="INFO", **values):
    """A log entry. The template has a `{label}` for each value."""
    text, spans = template.format(**values), []
    for label, value in values.items():
        start = text.index(str(value))
        spans.append(Span(start, start + len(str(value)), label))
    masked = template.format(**dict.fromkeys(values, "<*>"))
    return Document(text, time, None, stream, level=level, template=masked, spans=spans or None)


def pages(alerts):
    return [alert for alert in alerts if alert.status == "new"]
