"""The expected count and its test, on series whose rates are known."""

import math

import numpy as np
import pytest

from spanwatch.events.long_term.seasonal import DOWN, RUN, SERIES, UP, Step, advance

HOUR, WEEK = 3600, 168


def office(hour):
    return 200 if hour % 24 in range(9, 17) and hour % WEEK < 120 else 20


class Series:
    def __init__(self, seed):
        self.table, self.runs = np.zeros(1, SERIES), np.zeros((1, 2), RUN)
        self.hour, self.rng = 0, np.random.default_rng(seed)

    def add(self, count):
        """Whether it is significantly up, and whether down."""
        step = Step(self.hour * HOUR, HOUR, 1.0, 0.5 ** (1 / 30), 3 * HOUR)
        advance(self.table, self.runs, np.array([count], np.float64), step, 1)
        self.hour += 1
        return (self.runs["z"] > self.runs["threshold"])[0].tolist()

    def run(self, hours, rate=office):
        return [self.add(self.rng.poisson(rate(self.hour))) for _ in range(hours)]


@pytest.mark.parametrize("seed", range(5))
def test_the_working_week_is_learned_and_then_raises_nothing(seed):
    series = Series(seed)
    series.run(4 * WEEK)
    for _ in range(WEEK):
        assert series.run(1) == [[False, False]]
        assert (
            0.6 < series.table["expected"][0] / office(series.hour - 1) < 3.5
        )  # Weekends are learned slowly.


@pytest.mark.parametrize(("count", "direction"), [(200, UP), (0, DOWN)])
def test_a_count_is_scored_by_the_anscombe_transform_or_its_deviance(count, direction):
    series = Series(0)
    for _ in range(3 * WEEK):
        series.add(50)
    assert series.add(count)[direction]
    wanted = 2 * (math.sqrt(count + 3 / 8) - math.sqrt(50 + 3 / 8)) if count else math.sqrt(2 * 50)
    assert series.runs["z"][0, direction] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(("rate", "direction"), [(40, UP), (0, DOWN)])
def test_an_incident_hides_neither_the_next_nor_becomes_what_is_expected(rate, direction):
    series = Series(0)
    for _ in range(3):
        assert not np.any(series.run(2 * WEEK - 4, lambda hour: 10)[24:])
        assert any(tests[direction] for tests in series.run(4, lambda hour: rate))


def test_the_first_weekend_is_no_drop_when_the_first_week_ends():
    assert not np.any(Series(0).run(WEEK + 24, lambda hour: 12 if hour % WEEK < 120 else 5))


def test_many_empty_frames_at_once_are_as_one_by_one():
    one, many = Series(0), Series(0)
    for series in (one, many):
        series.run(100, lambda hour: 0.2)
    step = Step(100 * HOUR, HOUR, 1.0, 0.5 ** (1 / 30), 3 * HOUR)
    frames = min(advance(many.table, many.runs, np.zeros(1), step, 500) + 1, 500)
    one.run(frames, lambda hour: 0)
    assert frames > 1
    assert (one.table.tobytes(), one.runs.tobytes()) == (many.table.tobytes(), many.runs.tobytes())
