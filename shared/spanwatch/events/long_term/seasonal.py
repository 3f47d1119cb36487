"""The number of documents to expect at each time of day and week, and how far a count is from it.

The expectation has three levels, each shrunk towards the one before: a moving average, a rate for each time
of day, and a factor for each hour of the week. A count is judged by the Anscombe transform, which is nearly
a z-score for a Poisson count, both alone and summed over a CUSUM run (Page 1954). Real counts have heavier
tails than Poisson's, so the threshold rises with the excursions that the series has had.
"""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.options import DAY, HOUR, WEEK
from spanwatch.native.jit import Record, kernel

UP, DOWN = 0, 1
MIN_Z = 5.0
WARM_UP_FRAMES = 12
_FEW_SERIES = 8  # With more, the threshold rises so that they raise no more false alerts in all.

_DAY_SLOTS, _WEEK_SLOTS = 288, 168
_DAYS, _WEEKS = 7, 4  # How long a slot remembers.
_PRIOR_DAYS, _PRIOR_DOCUMENTS = 0.5, 10  # The weights with which the two profiles are shrunk.
_DRIFT = 1.25  # A run lasts while its count is this many times over or under its expectation.
_RUN_FRAMES, _RUN_DOCUMENTS = 12, 30  # Past both, a run forgets its start.
_MIN_FACTOR = (2.0, 1.7)  # By direction.
_MIN_FACTOR_IN_FIRST_WEEK = (4.0, 10.0)  # Nights and weekends are still unknown.
_MAX_FLOOR = 3.0  # Times the moving average.
EXCURSION_Z = 3.0
_PEAKS = 8
_PEAK_HALF_LIFE, _PEAK_HALF_LIFE_FRAMES = 30 * DAY, 500  # Whichever is longer.
_OVER_LARGEST, _OVER_SMALLEST = 1.35, 4.5  # The threshold, as multiples of the peaks kept.
_REPEATS, _OVER_REPEATED = 4, 1.5  # The same for silence and for a calm series, by the fourth largest peak.
_CALM_VARIANCE = 1.3  # Of z. Up to here a series is as good as Poisson, and its peaks were real incidents.
_CALM_LEVEL = 0.75  # Documents a frame. With fewer, the variance says little of the tails.
_SILENT_FRAMES = 3
_BURSTY = 0.2  # With under this share of the busy frames expected, a series comes in bursts and never drops.
_CLOCK_Z = 1.5  # Two expectations that are closer say nothing about clocks.
_CLOCK_EVIDENCE = 10  # To believe that a series' clocks have changed.

SERIES = np.dtype(
    [
        ("first", np.int64),  # The start of its first frame.
        ("last", np.int64),  # The start of its last frame with documents.
        ("frames", np.int64),
        ("expected", np.float64),  # In the last frame.
        ("floor", np.float64),  # The cautious expectation that a drop was judged by.
        ("level_sum", np.float64),
        ("level_weight", np.float64),
        ("variance", np.float64),
        ("busy", np.float64),  # The decayed number of frames with documents.
        ("busy_expected", np.float64),  # How many a Poisson count would have had.
        ("clock_change", np.int64),  # The one that is being tried, as in `Step`.
        ("clock_evidence", np.float64),  # How much better that has fitted, in squared z.
        ("day_sum", np.float32, _DAY_SLOTS),
        ("day_weight", np.float32, _DAY_SLOTS),
        ("week_observed", np.float32, _WEEK_SLOTS),
        ("week_expected", np.float32, _WEEK_SLOTS),  # By the time of day alone.
    ]
)
RUN = np.dtype(
    [
        ("since", np.int64),
        ("frames", np.float64),
        ("observed", np.float64),  # These two are tested, and forget the start of a long run.
        ("expected", np.float64),
        ("total_observed", np.float64),  # These two are reported.
        ("total_expected", np.float64),
        ("z", np.float64),  # In the last frame.
        ("is_sudden", np.int64),  # Whether that is the frame's own, and not the run's.
        ("threshold", np.float64),
        ("peak", np.float64),  # The largest z of the excursion under way, or 0.
        ("peak_until", np.int64),  # The last frame of that excursion.
        ("peaks", np.float64, _PEAKS),  # Those of past excursions, decayed, the largest first.
    ]
)


class Step(NamedTuple):
    """One frame."""

    start: int
    length: int
    covered: float  # The share of it that is known to be complete; 0 if none may be.
    level_decay: float
    recovery_time: int
    clock_change: int = 0  # Seconds by which clocks may just have been put forward.


class _Expectation(NamedTuple):
    day: int  # The slots that it comes from.
    week: int
    daily: float  # By the time of day alone.
    expected: float
    floor: float


def can_follow_clocks(frame: int) -> bool:
    """Whether an hour is a whole number of slots, with frames of this length."""
    return frame <= HOUR and min(DAY // frame, _DAY_SLOTS) % 24 == 0


def follow_clocks(table: np.ndarray, frame: int) -> None:
    """End the trial of a clock change, and move the profiles of each of the SERIES that it has fitted."""
    for series in table:
        if series["clock_evidence"] >= _CLOCK_EVIDENCE:
            hours, day_slots = series["clock_change"] // HOUR, min(DAY // frame, _DAY_SLOTS)
            for name in ("day_sum", "day_weight"):
                series[name][:day_slots] = np.roll(series[name][:day_slots], -hours * day_slots // 24)
            for name in ("week_observed", "week_expected"):
                series[name] = np.roll(series[name], -hours)
    table["clock_change"] = table["clock_evidence"] = 0


@kernel(inline=True)
def _is_off(observed: float, expected: float, direction: int, factor: float) -> bool:
    """Whether the count is `factor` times its expectation for UP, or that far below it for DOWN."""
    return observed >= factor * expected if direction == UP else expected >= factor * observed


@kernel(inline=True)
def _z_score(observed: float, expected: float, direction: int) -> float:
    """0 unless the count is far enough off, in this direction."""
    if not _is_off(observed, expected, direction, _MIN_FACTOR[direction]):
        return 0.0
    z = 2 * abs(math.sqrt(observed + 0.375) - math.sqrt(expected + 0.375))
    if direction == DOWN:  # Near zero the transform overstates a drop, and the Poisson deviance does not.
        deviance = 2 * (expected - observed + observed * math.log(max(observed, 1e-9) / max(expected, 1e-9)))
        return min(z, math.sqrt(max(deviance, 0.0)))
    return z


@kernel(inline=True)
def _extend_run(run: Record, direction: int, count: float, expected: float, start: int) -> None:
    """Add a frame to a CUSUM run (a RUN), which starts afresh once it is back near its expectation."""
    if run.frames == 0:
        run.since = start
    run.frames += 1
    run.observed += count
    run.expected += expected
    run.total_observed += count
    if run.frames > _RUN_FRAMES and run.expected > _RUN_DOCUMENTS:
        left = 1 - 1 / run.frames
        run.frames, run.observed, run.expected = run.frames - 1, run.observed * left, run.expected * left
    high, low = (run.observed, run.expected) if direction == UP else (run.expected, run.observed)
    if high <= _DRIFT * low:
        run.frames = run.observed = run.expected = run.total_observed = run.total_expected = 0


@kernel(inline=True)
def _track_peaks(run: Record, step: Step) -> None:
    """Note the largest z of an excursion, and rank it among the past peaks once the series has recovered."""
    if run.z >= EXCURSION_Z:
        run.peak, run.peak_until = max(run.peak, run.z), step.start
    elif run.peak > 0 and step.start - run.peak_until > step.recovery_time:
        for rank in range(_PEAKS):
            if run.peak > run.peaks[rank]:
                run.peak, run.peaks[rank] = run.peaks[rank], run.peak
        run.peak = 0


@kernel(inline=True)
def _test(series: Record, run: Record, direction: int, count: float, step: Step, min_z: float) -> None:
    """Set a run's z for this frame, and the threshold that z must pass to raise an alert."""
    expected = series.expected if direction == UP else series.floor
    _extend_run(run, direction, count, expected, step.start)
    run.total_expected += series.expected if run.frames else 0.0
    unsure = (1 - step.covered) * expected if direction == DOWN else 0.0
    of_frame = _z_score(count, expected - unsure, direction)
    of_run = _z_score(run.observed, max(run.expected - unsure, 0.0), direction)
    run.z, run.is_sudden = max(of_frame, of_run), of_frame > of_run
    if direction == DOWN and series.busy < _BURSTY * series.busy_expected:
        run.threshold = math.inf
        return
    since = run.since if run.frames and not run.is_sudden else step.start
    if run.z >= EXCURSION_Z and since - series.first < WEEK:
        factor = _MIN_FACTOR_IN_FIRST_WEEK[direction]
        is_far = _is_off(count, expected - unsure, direction, factor) and of_frame >= min(run.z, min_z)
        if not (
            is_far or (run.frames > 0 and _is_off(run.observed, run.expected - unsure, direction, factor))
        ):
            run.threshold = math.inf  # It is still an excursion, from which a routine can be learned.
            return
    threshold = min(_OVER_LARGEST * run.peaks[0], _OVER_SMALLEST * max(run.peaks[_PEAKS - 1], EXCURSION_Z))
    is_silent = direction == DOWN and run.frames >= _SILENT_FRAMES and run.observed < 0.05 * run.expected
    is_calm = series.variance <= _CALM_VARIANCE and series.level_sum >= _CALM_LEVEL * series.level_weight
    if is_silent or is_calm:  # Only what happens again and again raises it.
        threshold = min(threshold, _OVER_REPEATED * run.peaks[_REPEATS - 1])
    run.threshold = max(threshold, min_z)
    _track_peaks(run, step)


@kernel(inline=True)
def _expect(series: Record, time: int, day_slots: int, week_slots: int, week_share: float) -> _Expectation:
    """A count by time of day, times a factor by time of week, each shrunk towards its prior. O(1)."""
    day, week = time % DAY * day_slots // DAY, time % WEEK * week_slots // WEEK
    level = series.level_sum / max(series.level_weight, 1e-9)
    daily = (series.day_sum[day] + _PRIOR_DAYS * level) / (series.day_weight[day] + _PRIOR_DAYS)
    prior = _PRIOR_DOCUMENTS + 0.5 * daily / week_share
    expected = daily * (series.week_observed[week] + prior) / (series.week_expected[week] + prior)
    # One quiet weekend is believed, and a job that runs late is not missed.
    last_weeks = daily * (series.week_observed[week] + 1) / (series.week_expected[week] + 1)
    return _Expectation(day, week, daily, expected, min(min(expected, last_weeks), _MAX_FLOOR * level))


@kernel(inline=True)
def _try_clock_change(series: Record, count: float, moved: _Expectation, change: int) -> bool:
    """Weigh the series' expectation against the one that follows the clocks.

    Returns whether the count is close to that one alone, which then stands for this frame.
    """
    own, other = 2 * math.sqrt(series.expected + 0.375), 2 * math.sqrt(moved.expected + 0.375)
    if abs(own - other) < _CLOCK_Z:
        return False
    observed, series.clock_change = 2 * math.sqrt(count + 0.375), change
    # It must have half the squared error, since on a wild series either may win by much.
    gain = (observed - own) ** 2 - 2 * (observed - other) ** 2
    series.clock_evidence += gain
    if gain > 0:
        series.expected, series.floor = moved.expected, moved.floor
    return bool(gain > 0)


@kernel(inline=True)
def _advance_one(table: np.ndarray, runs: np.ndarray, counts: np.ndarray, step: Step) -> int:
    """Test and learn one frame of each series, with the arrays of `advance`.

    Returns the number of runs that are in an excursion.
    """
    day_slots = min(max(DAY // step.length, 1), _DAY_SLOTS)
    week_slots = min(max(WEEK // step.length, 1), _WEEK_SLOTS)
    day_share = min(step.length * day_slots / DAY, 1.0)  # Of a slot, that one frame takes up.
    week_share = min(step.length * week_slots / WEEK, 1.0)
    peak_decay, excursions = 0.5 ** (min(step.length / _PEAK_HALF_LIFE, 1 / _PEAK_HALF_LIFE_FRAMES)), 0
    min_z = math.sqrt(MIN_Z**2 + 2 * math.log(max(len(table) / _FEW_SERIES, 1.0)))
    for row, series in enumerate(table):
        count = counts[row]
        day, week, daily, series.expected, series.floor = _expect(
            series, step.start, day_slots, week_slots, week_share
        )
        if count < 0:
            continue
        if count > 0:
            series.last = step.start
        is_in_doubt = False
        if step.clock_change != 0 and step.start - series.first >= WEEK:
            moved = _expect(series, step.start + step.clock_change, day_slots, week_slots, week_share)
            is_in_doubt = _try_clock_change(series, count, moved, step.clock_change)

        learned, expected = count, series.expected
        if series.frames >= WARM_UP_FRAMES:
            is_abnormal = False
            for direction in (UP, DOWN):
                run = runs[row, direction]
                for rank in range(_PEAKS):
                    run.peaks[rank] *= peak_decay
                _test(series, run, direction, count, step, min_z)
                is_abnormal |= run.z > run.threshold
                excursions += run.z >= EXCURSION_Z
            surprise = min((count - expected) ** 2 / (expected + 0.5), 9.0)
            series.variance += (surprise - series.variance) / min(series.frames - WARM_UP_FRAMES + 1, 500)
            if step.start - series.first >= DAY:  # An incident must not become what is expected next time.
                learned = min(max(count, expected / 2 if is_abnormal else 0.0), 2 * expected + 10)

        series.frames += 1
        series.busy = series.busy * step.level_decay + (count > 0)
        series.busy_expected = series.busy_expected * step.level_decay - math.expm1(-expected)
        series.level_sum = series.level_sum * step.level_decay + learned
        series.level_weight = series.level_weight * step.level_decay + 1
        if is_in_doubt:  # It is not yet known which slots the count belongs to.
            continue
        series.day_sum[day] = series.day_sum[day] * (1 - day_share / _DAYS) + day_share * learned
        series.day_weight[day] = series.day_weight[day] * (1 - day_share / _DAYS) + day_share
        if step.start - series.first >= DAY:
            series.week_observed[week] = series.week_observed[week] * (1 - week_share / _WEEKS) + learned
            series.week_expected[week] = series.week_expected[week] * (1 - week_share / _WEEKS) + daily
    return excursions


@kernel()
def advance(table: np.ndarray, runs: np.ndarray, counts: np.ndarray, first: Step, frames: int) -> int:
    """Test and learn so many frames that have the same counts, or stop after one with an excursion.

    Returns how many had none.
    `table` is SERIES[n], `runs` is RUN[n, 2] by direction, and `counts` is float64[n]; a negative count skips
    its series. Each frame takes constant time for each series.
    """
    for done in range(frames):
        start = first.start + done * first.length
        step = Step(
            start, first.length, first.covered, first.level_decay, first.recovery_time, first.clock_change
        )
        if _advance_one(table, runs, counts, step):
            return done
    return frames
