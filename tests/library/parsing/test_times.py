from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.parsing import Fields
from spanwatch.parsing.times import TimeReader, UnsettledDate, format_time


def parse_time(value, time_format=None):
    """As a message's time is read: on its own."""
    return TimeReader(time_format, settles_order=False).read(value)


def read_all(*texts, **options):
    reader = TimeReader(**options)
    return [format_time(reader.read(text)) for text in texts]


@pytest.mark.parametrize(
    ("value", "time_format"),
    [
        ("2024-03-07T09:05:00Z", None),
        ("2024-03-07t09:05:00z", None),
        ("2024-03-07T09:05:00.000000000Z", None),
        ("2024-03-07T10:05:00+01:00", None),
        ("2024-03-07 01:05:00 -0800", None),
        (" 2024-03-07 09:05 UTC ", None),
        ("2024/3/7 9:05", None),
        ("20240307T090500Z", None),
        (1709802300, None),
        (1709802300.0, None),
        ("1709802300", None),
        (1709802300000, None),
        ("1709802300000", "epoch"),
        (1709802300000000, None),
        (1709802300000000000, None),
        ("07/03/2024 09:05", "%d/%m/%Y %H:%M"),
        ("3/7/24 9:05 AM", "%m/%d/%y %I:%M %p"),
        ("07/Mar/2024:10:05:00 +0100", "%d/%b/%Y:%H:%M:%S %z"),
        (202403070905, "%Y%m%d%H%M"),
        ("2024-03-07 04:05 EST", "%Y-%m-%d %H:%M %Z"),
        ("2024:03:07 09:05:00", "%Y:%m:%d %H:%M:%S"),
        ("45358.378472222", "excel"),
        *(
            (text, None)
            for text in (
                "07/Mar/2024:10:05:00 +0100",
                "[07/Mar/2024:10:05:00 +0100]",
                "2024-03-07 04:05 (GMT-05:00)",
                "[Thu Mar 07 09:05:00.000000 2024]",
                "Thu Mar 07 09:05:00 +0000 2024",
                "Thu Mar  7 01:05:00 PST 2024",
                "Thu, 07 Mar 2024 04:05:00 -0500 (EST)",
                "Thu Mar 07 2024 10:05:00 GMT+0100 (Central European Standard Time)",
                "Thursday, March 7th, 2024 at 9:05\u202fa.m.",
                "Mar 7, 2024 @ 09:05:00.000",
                "6:05 PM JST · Mar 7, 2024",
                "07-MAR-24 09:05",
                "2024-03-07 09:05:00 +0000 UTC",
                "2024-03-07T10:05+01:00[Europe/Paris]",
                "2024-03-07 14:35:00 Asia/Kolkata",
                "2024-03-07 12:05 AM AKST",
                "2024-03-07 10:05:00,000 CET",
                "2024-03-07-09.05.00.000000",
                "20240307-9:5:0:0",
                "240307 090500",
                "2024年3月7日 9:05",
            )
        ),
    ],
)
def test_spellings_of_one_moment(value, time_format):
    assert parse_time(value, time_format) == 1709802300


@pytest.mark.parametrize(
    "value",
    [
        "07/03/2024",
        "17.03.2024",
        "2024-02-30",
        "2024",
        "45358.4",
        20240307,
        202403070905,
        -1,
        1e300,
        "secret",
        "09:05",
        "March 2024",
        "2024-03-07 09:05 XYZ",
        "2024-03-07 13:05 PM",
        "2024-03-07 09:05 CST",
        "0001-01-01T00:00:00",
    ],
)
def test_a_time_is_never_guessed(value):
    with pytest.raises(BadRecord) as caught:
        parse_time(value)
    assert caught.value.reason == "bad_time"
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("time_format", "flaw"),
    [
        ("%H:%M:%S", "no date"),
        ("%m/%d/%Y %H:%M %p", "12-hour clock"),
        ("%m/%d/%Y %I:%M", "12-hour clock"),
        ("%d/%M/%Y", "skips a unit"),
        ("%Y-%m-%d %H:%S", "skips a unit"),
        ("%Y-%m-%d %H:%m", "unknown or repeated"),
        ("%Y-%m-%Q", "unknown or repeated"),
    ],
)
def test_a_time_format_that_would_misread_is_refused(time_format, flaw):
    with pytest.raises(SpanwatchError, match=flaw):
        Fields(time_format=time_format)


@pytest.mark.parametrize(
    "time_format", ["%m/%d/%y %I:%M %p", "%a, %d %b %Y %H:%M:%S %Z", "%d/%b/%Y:%H:%M:%S.%f %z", "%Y-%j", "%c"]
)
def test_sound_time_formats_read_what_they_write(time_format):
    written = datetime(2024, 3, 7, tzinfo=UTC).strftime(time_format)
    assert parse_time(written, Fields(time_format=time_format).time_format) == 1709769600


@pytest.mark.parametrize("time_format", [None, "%b %d %H:%M:%S"])
@pytest.mark.parametrize("written_at", ["2025-01-01T06:00", "2025-11-20"])
def test_times_with_no_year_cross_new_year(time_format, written_at):
    times = read_all(
        "Dec 31 23:59:59", "Jan  1 00:00:01", time_format=time_format, written_at=parse_time(written_at)
    )
    assert times == ["2024-12-31T23:59:59Z", "2025-01-01T00:00:01Z"]


def test_times_with_no_year_stay_together_across_the_anniversary_of_the_file():
    times = read_all("06-01 09:00:00", "0609 09:00:00", written_at=parse_time("2025-06-02"))
    assert times == ["2025-06-01T09:00:00Z", "2025-06-09T09:00:00Z"]
    assert read_all("Feb 29 09:00", written_at=parse_time("2024-06-02")) == ["2024-02-29T09:00:00Z"]
    with pytest.raises(BadRecord, match="2025 has no 29 February"):
        read_all("Feb 29 09:00", written_at=parse_time("2025-06-02"))


@pytest.mark.parametrize(
    ("earlier", "text", "date"),
    [
        (["13/03/2024"], "07/03/2024", "2024-03-07"),
        (["3/13/24 9:05 PM"], "7/3/24", "2024-07-03"),
        (["13/03/24", "14/03/24"], "07/03/24", "2024-03-07"),
        (["17/06/09 20:10:40", "17/06/10 01:00:00"], "17/06/09", "2017-06-09"),
        ([], "03.03.2024", "2024-03-03"),
    ],
)
def test_other_dates_settle_which_number_is_the_day(earlier, text, date):
    reader = TimeReader()
    for each in earlier:
        try:
            reader.read(each)
        except UnsettledDate:
            assert not reader.is_settled
    assert format_time(reader.read(text)).startswith(date)


def test_dates_that_contradict_each_other_are_refused():
    with pytest.raises(BadRecord, match="other times have the day first"):
        read_all("13/03/2024", "03/14/2024")


def test_the_default_zone_is_for_times_that_name_none_and_explains_an_abbreviation():
    texts = "2024-03-07 17:05", "7 Mar 2024 17:05 CST", "2024-03-07T09:05Z", 1709802300
    assert set(read_all(*texts, timezone="Asia/Shanghai")) == {"2024-03-07T09:05:00Z"}
    assert read_all("2024-03-07", timezone="-05:00") == ["2024-03-07T05:00:00Z"]
    with pytest.raises(SpanwatchError, match="Europe/Berlin"):
        Fields(timezone="Berlin")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d %b %Y %I:%M:%S %p"])
@pytest.mark.parametrize("first", [datetime(2024, 10, 26, 23, tzinfo=UTC), datetime(2024, 3, 31, tzinfo=UTC)])
def test_local_times_in_order_are_right_when_the_clocks_change(spelling, first):
    moments = [first + timedelta(seconds=431 * step) for step in range(40)]
    texts = [moment.astimezone(ZoneInfo("Europe/Berlin")).strftime(spelling) for moment in moments]
    assert read_all(*texts, timezone="Europe/Berlin") == [format_time(each.timestamp()) for each in moments]


@given(
    st.lists(st.sampled_from([*"0139:/-.,+ T", "12", "2024", "Mar", "PM", "UTC", "09:05", "²"])).map("".join)
)
def test_any_text_gives_a_time_or_a_refusal(text):
    try:
        assert isinstance(TimeReader().read(text), float)
    except BadRecord as error:
        assert error.reason == "bad_time"  # noqa: PT017
