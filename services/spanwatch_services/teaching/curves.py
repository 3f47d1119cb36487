"""Accuracy on records not yet learned, by the number of examples."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from spanwatch.labeling import Model
from spanwatch.records import SpanTuple
from spanwatch_services.teaching.examples import Example, ordered_spans

HELD_OUT_POINTS = 12
MIN_HELD_OUT = 2
RUNNING_WINDOW = 20
RUNNING_POINTS = 200


class Point(NamedTuple):
    examples: int
    f1: float


def held_out_curve(model: Model, examples: Sequence[Example]) -> list[Point]:
    """Teaches `model` the examples that were picked, and scores it now and then on all the random ones.

    Picked records are the hardest left, so accuracy on them stays flat while the model improves. Scoring
    every point on the same records also keeps their luck out of the curve's shape.
    """
    held_out = [example for example in examples if example.is_random]
    if len(held_out) < MIN_HELD_OUT or not any(example.spans for example in held_out):
        return []
    ends = sorted({len(examples) * step // HELD_OUT_POINTS for step in range(HELD_OUT_POINTS + 1)})
    points = []
    for start, end in pairwise([0, *ends]):
        model.learn_batch(
            [(each.record.string, each.spans) for each in examples[start:end] if not each.is_random]
        )
        guesses = model.label_batch([example.record.string for example in held_out])
        points.append(Point(end, _f1(zip(held_out, map(ordered_spans, guesses), strict=True))))
    return points


def running_curve(examples: Sequence[Example]) -> list[Point]:
    """The F1 of the guesses at the latest examples, each made before its example was learned."""
    guessed = [(example, example.guess or []) for example in examples]
    ends = range(len(guessed), 0, -(len(guessed) // RUNNING_POINTS + 1))
    return [Point(end, _f1(guessed[max(end - RUNNING_WINDOW, 0) : end])) for end in reversed(ends)]


def _f1(guessed: Iterable[tuple[Example, list[SpanTuple]]]) -> float:
    right = spans = 0
    for example, guess in guessed:
        right += len(set(example.spans) & set(guess))
        spans += len(example.spans) + len(guess)
    return round(2 * right / spans, 3) if spans else 1.0
