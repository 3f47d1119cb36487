"""The time of each line of a batch."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.log_templates.lines.placeholders import BEFORE_CLOCK
from spanwatch.log_templates.lines.shape_kernel import Lines
from spanwatch.log_templates.output.clock_kernel import read_clocks
from spanwatch.log_templates.output.writer import TIME_ROW, Plans, Times
from spanwatch.parsing.times import TimeReader, UnsettledDate

log = logging.getLogger("spanwatch")

# The default header of Spark and Hadoop's clients. Its date alone would be ambiguous.
_SPARK, _SPARK_FORMAT = re.compile(r"\d\d/\d\d/\d\d [\d:]{8} [A-Z]+ [\w.$]+: "), "%y/%m/%d %H:%M:%S"
_BEFORE_CLOCK = re.compile(rf"(?:{BEFORE_CLOCK})(?=\d\d?:)")
_NO_TIME = np.iinfo(np.int64).min  # numpy's NaT.
_MICROSECONDS_PER_DAY = 86_400 * 10**6


class LineTimes:
    """Reads the times of one log, in order.

    With `in_order`, a line with no time, in a log that has times, takes that of the line before it, or at the
    start that of the first line with one. Without it, no line's time depends on another line.
    """

    def __init__(
        self, time_format: str | None, timezone: str | None, written_at: float | None, in_order: bool
    ) -> None:
        self._time_format, self._timezone, self._written_at = time_format, timezone, written_at
        self._in_order = in_order
        self._readers: dict[str | None, TimeReader] = {}  # By format.
        self._last = _NO_TIME
        self._has_warned = False

    def read(self, entries: Sequence[str], lines: Lines, plans: Plans) -> Times:
        in_shape = plans.rows[plans.first_row[plans.of_line] + TIME_ROW, :2]
        timed = np.flatnonzero(in_shape[:, 1])
        in_entry = lines.origins[lines.first_origin[timed, None] + in_shape[timed]]
        offsets, is_new = np.empty(len(timed), np.int64), np.empty(len(timed), np.bool_)
        read_clocks(
            lines.codes, lines.first_code[timed, None] + in_entry, not self._time_format, offsets, is_new
        )

        new = zip(timed[is_new].tolist(), in_entry[is_new].tolist(), strict=True)
        spellings = [
            (
                _BEFORE_CLOCK.sub(" ", entries[line][start:end]),
                _SPARK_FORMAT if _SPARK.match(entries[line]) else None,
            )
            for line, (start, end) in new
        ]
        seconds = self._read_all(spellings)
        run = np.cumsum(is_new) - 1
        starts = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64) - offsets[is_new]
        moments = np.full(len(entries), _NO_TIME)
        moments[timed] = np.where(np.isnan(seconds)[run], _NO_TIME, starts[run] + offsets)
        if self._in_order:
            moments = self._filled(moments, has_own=in_shape[:, 1] > 0)
        return _as_times(moments)

    def _read_all(self, spellings: list[tuple[str, str | None]]) -> np.ndarray:
        """Seconds, or NaN. A date such as 07/03/2024 is read again, as a later one may settle the order."""
        seconds = np.full(len(spellings), np.nan)
        unsettled = []
        for index, (text, time_format) in enumerate(spellings):
            try:
                seconds[index] = self._reader(time_format).read(text)
            except UnsettledDate:
                unsettled.append(index)
            except BadRecord as error:
                self._warn(error)
        for index in unsettled:
            text, time_format = spellings[index]
            try:
                seconds[index] = self._reader(time_format).read(text)
            except BadRecord as error:
                self._warn(error)
        return seconds

    def _reader(self, time_format: str | None) -> TimeReader:
        time_format = self._time_format or time_format
        if time_format not in self._readers:
            self._readers[time_format] = TimeReader(
                time_format, self._timezone, self._written_at, self._in_order
            )
        return self._readers[time_format]

    def _warn(self, error: BadRecord) -> None:
        if not self._has_warned:
            log.warning("some records have no `time`: %s", error)
        self._has_warned = True

    def _filled(self, moments: np.ndarray, has_own: np.ndarray) -> np.ndarray:
        known = moments != _NO_TIME
        if not known.all():
            first = moments[known.argmax()] if self._last == _NO_TIME else self._last
            latest = np.maximum.accumulate(np.where(known, np.arange(len(moments)), -1))
            moments = np.where(has_own, moments, np.where(latest >= 0, moments[latest], first))
        self._last = moments[-1]
        return moments


def _as_times(moments: np.ndarray) -> Times:
    day_numbers, microseconds = np.divmod(moments, _MICROSECONDS_PER_DAY)
    is_new = np.append(True, day_numbers[1:] != day_numbers[:-1])  # The calendar is slow, and days repeat.
    days = day_numbers[is_new].astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    years, month_indexes = np.divmod(months.astype(np.int64), 12)
    dates = (years + 1970) * 10_000 + (month_indexes + 1) * 100 + (days - months).astype(np.int64) + 1
    return Times(np.where(moments == _NO_TIME, 0, dates[np.cumsum(is_new) - 1]), microseconds)
