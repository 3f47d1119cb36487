"""Generated training records, and measures of a model on them."""

import random
from itertools import islice

from spanwatch import Model, Span, TrainingRecord
from spanwatch_services.demo.orders import order_messages


def orders(count, seed=0):
    messages = islice(order_messages(seed), count)
    return [
        TrainingRecord(m["text"], [Span(s["start"], s["end"], s["label"]) for s in m["spans"]])
        for m in messages
    ]


def trained(records, **options):
    model = Model(**options)
    assert model.learn_batch(records) == []
    return model


def marks(spans):
    return [(span.start, span.end, span.label) for span in spans]


def f1(model, records):
    found = model.label_batch([record.string for record in records])
    pairs = [(set(marks(a)), set(marks(record.spans))) for a, record in zip(found, records, strict=True)]
    return 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def rotated(records):
    """The same strings under another convention: each label stands for the next."""
    names = sorted({span.label for record in records for span in record.spans})
    other = dict(zip(names, names[1:] + names[:1], strict=True))
    return [
        TrainingRecord(r.string, [Span(s.start, s.end, other[s.label]) for s in r.spans]) for r in records
    ]


def retractions(records):
    return [TrainingRecord(record.string, record.spans, retract=True) for record in records]


def proteins(count, length=400, seed=0):
    """Random letters, with one stretch of only the first few."""
    rng, letters, records = random.Random(seed), "AILFVMCDEGHKNPQRSTWY", []
    for _ in range(count):
        start = rng.randrange(length - 25)
        text = rng.choices(letters, k=length)
        text[start : start + 25] = rng.choices(letters[:6], k=25)
        records.append(TrainingRecord("".join(text), [Span(start, start + 25, "membrane")]))
    return records


def dna(count, length, seed=0):
    """Genes differ from the rest only in which letter follows each three."""
    chances = random.Random(0)
    weights = [[[1] * 4] * 64, [chances.sample([1, 1, 2, 2], 4) for _ in range(64)]]
    rng, records = random.Random(seed), []
    for _ in range(count):
        letters, spans, context, inside = [], [], 0, 0
        while len(letters) < length:
            size = rng.randint(300, 900) if inside else rng.randint(500, 3000)
            spans += [Span(len(letters), len(letters) + size, "gene")] * inside
            for _ in range(size):
                letter = rng.choices(range(4), weights[inside][context])[0]
                letters.append("ACGT"[letter])
                context = (context * 4 + letter) % 64
            inside = 1 - inside
        records.append(TrainingRecord("".join(letters), spans))
    return records
