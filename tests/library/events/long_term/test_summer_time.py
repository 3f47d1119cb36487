"""A stream that keeps office hours follows its clocks, and one that keeps UTC does not."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from spanwatch import Detector
from spanwatch.events import Options
from spanwatch.records import Document


def office(zone, change, frame, silent_day=None):
    """Ten weeks before a Sunday, and two after. The documents have no words, so only volumes are tested."""
    rng, sunday = np.random.default_rng(0), int(datetime.fromisoformat(f"{change}T00:00Z").timestamp())
    for start in range(sunday - 70 * 86400, sunday + 14 * 86400, frame):
        local = datetime.fromtimestamp(start, ZoneInfo(zone))
        rate = 100 if local.weekday() < 5 and 9 <= local.hour < 17 else 10
        if (start - sunday) // 86400 != silent_day or not 12 <= local.hour < 15:
            yield start, [Document("!", start + frame - 1)] * rng.poisson(rate * frame / 3600)


def pages_from(day, frames, detector):
    since = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(1)
    alerts = [alert for closed in detector.close_frames(frames) for alert in closed.alerts]
    return [alert for alert in alerts if alert.status == "new" and alert.start >= since]


@pytest.mark.parametrize(
    ("zone", "change", "frame"),
    [
        ("Europe/Berlin", "2026-03-29", 3600),
        ("Europe/Berlin", "2026-10-25", 300),
        ("America/New_York", "2026-03-08", 1800),
        ("America/New_York", "2026-11-01", 3600),
        ("Australia/Sydney", "2026-04-05", 3600),
        ("UTC", "2026-03-29", 3600),
    ],
)
def test_a_clock_change_pages_nobody(zone, change, frame):
    assert pages_from(change, office(zone, change, frame), Detector(frame=frame)) == []


def test_an_outage_on_the_day_after_a_clock_change_pages():
    frames = office("Europe/Berlin", "2026-03-29", 3600, silent_day=1)
    (page,) = pages_from("2026-03-29", frames, Detector(frame="1h"))
    assert (page.kind, page.start) == ("volume", datetime(2026, 3, 30, 10, tzinfo=UTC))


@pytest.mark.parametrize("day", [72, 73])
def test_a_restart_during_a_clock_change_or_at_its_end_changes_nothing(day):
    options, frames = Options("1h"), list(office("Europe/Berlin", "2026-03-29", 3600))[: 75 * 24]
    detector = Detector(options)
    list(detector.close_frames(frames[: day * 24]))
    rebuilt = Detector.restore(options, detector.state(), frames)
    for each in (detector, rebuilt):
        list(each.close_frames(frames[day * 24 :]))
    assert rebuilt.state() == detector.state()
