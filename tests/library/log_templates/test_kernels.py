"""The kernels against plain Python."""

import random
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanwatch import LogParser
from spanwatch.log_templates.lines.placeholders import LOG_KINDS, PLACEHOLDER, TYPE_OF
from spanwatch.log_templates.lines.shapes import MAX_LINE_LENGTH, find_shapes
from spanwatch.parsing.times import TimeReader, format_time
from spanwatch.recognizers import Scanner

SCANNER = Scanner([each.kind for each in LOG_KINDS])
PIECES = [
    *(
        "2024-03-07 09:05:01",
        "Mar  7 09:05:01",
        "1709802301",
        "I0307 09:05:01",
        "<13>",
        "INFO",
        "ERROR:",
        "|",
        "-",
    ),
    *(
        "7",
        "-0.50",
        "1e999",
        "007",
        "1,234",
        "١٢",
        "5ms",
        "2 KB",
        "10.0.0.1",
        "/a/b",
        "x-1",
        "eth0",
        "user",
        "for",
    ),
    *(
        "a",
        "bob",
        "é",
        "字",
        "😀",
        "\ue000",
        "k=",
        "msg=",
        '"msg":',
        '"k":',
        "level=",
        '"',
        "\\",
        "\\n",
        "\\u00e9",
    ),
    *" " * 6,
    *"=:[]{}.,\t\0\r",
]
LINES = st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), min_size=1, max_size=8)

_STOP = r"""\x00- ,;:=&|\\"'()\[\]{}<>"""
_KEYED = re.compile(rf"""(?:(?<=[^{_STOP}])=|(?<="): ?)"((?:[^"\\]|\\.?)*)|(?<=[^{_STOP}])=([^{_STOP}]+)""")


def plain_shape(line):
    """Each character of the shape, with its offset in the line."""
    found = SCANNER.scan([line])
    matches = list(zip(found.start.tolist(), found.end.tolist(), found.kind.tolist(), strict=True))
    shape, at = [], 0
    while at < len(line):
        keyed = _KEYED.match(line, at)
        if matches and matches[0][0] == at:
            start, end, is_match = at, matches[0][1], True
        elif keyed:
            start, end = keyed.span(keyed.lastindex)
            first_start, first_end, _ = matches[0] if matches else (-1, -1, -1)
            fills = first_end == end if keyed.lastindex == 1 else first_end >= end - 1
            is_match = first_start == start and fills
            placeholder = PLACEHOLDER["text" if keyed.lastindex == 1 else "word"]
        else:
            shape.append((PLACEHOLDER["text"] if line[at] in TYPE_OF else line[at], at))
            at += 1
            continue
        if is_match:
            start, end, kind = matches[0]
            start, placeholder = (
                min(start + LOG_KINDS[kind].kept, end),
                PLACEHOLDER[LOG_KINDS[kind].kind.name],
            )
        while matches and matches[0][0] < end:
            end = max(end, matches.pop(0)[1])
        shape += [(line[index], index) for index in range(at, start)] + [(placeholder, start)] * (start < end)
        at = end
    return shape


@settings(max_examples=250)
@given(LINES)
def test_shapes_are_those_of_the_plain_twin(entries):
    distinct, of_line, lines, _ = find_shapes(entries)
    expected = list(map(plain_shape, entries))
    shapes = ["".join(character for character, _ in shape) for shape in expected]
    assert distinct == list(dict.fromkeys(shapes))
    assert [distinct[number] for number in of_line] == shapes
    origins = [[*(at for _, at in shape), len(entry)] for shape, entry in zip(expected, entries, strict=True)]
    assert lines.origins[: lines.first_origin[-1]].tolist() == [at for each in origins for at in each]


@settings(max_examples=300)
@given(LINES, st.sampled_from(["", "\n\tat a\nx.BadError: b"]))
def test_any_text_gives_a_valid_record_whose_spans_are_in_order_and_quote_it(lines, trace):
    entries = [line + trace for line in lines]
    for entry, record in zip(entries, LogParser().parse(entries), strict=True):
        assert record["text"] == entry
        assert not TYPE_OF.keys() & set(record["template"])
        end = 0
        for span in record["spans"]:
            assert end <= span["start"] < span["end"]
            assert span["text"] == entry[span["start"] : span["end"]]
            end = span["end"]
            if span["type"] == "number" and "value" in span:
                assert span["value"] == pytest.approx(float(Decimal(span["text"].replace(",", ""))))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("0", 0), ("007", 7), ("-0.50", -0.5), ("+3", 3), ("1,234.5", 1234.5), ("2e-3", 0.002)),
        *(("9007199254740993", 2**53 + 1), ("1e999", None), ("9" * 19, None), ("١٢", None)),
        *(("250ms", 250), ("1.5s", 1500), ("1h2m3.5s", 3_723_500), ("3min", 180_000), ("2d", 172_800_000)),
        *(
            ("7µs", 0.007),
            ("7us", 0.007),
            ("7ns", 0.000007),
            ("7msec", 7),
            ("7millis", 7),
            ("7microseconds", 0.007),
        ),
        *(("7milliseconds", 7), ("7minutes", 420_000), ("12B", 12), ("1.5 KB", 1536), ("3GiB", 3 * 2**30)),
    ],
)
def test_a_number_has_its_value_with_durations_in_milliseconds_and_sizes_in_bytes(text, value):
    [[span]] = [record["spans"] for record in LogParser().parse([f"it was {text} then"])]
    assert (span["text"], span.get("value")) == (text, value)


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: f"{t:%Y-%m-%dT%H:%M:%S.%f}+05:30",
        lambda t: f"{t:%Y-%m-%d %H:%M:%S,%f}"[:-3],
        lambda t: f"{t:%d/%b/%Y:%H:%M:%S} -0800",
        lambda t: f"{t:%b %e %H:%M:%S}",
        lambda t: f"{t:%a %b %d %H:%M:%S %Y}",
        lambda t: f"{t:%Y/%m/%d %I:%M:%S %p}",
        lambda t: f"{t:%y%m%d %H%M%S}",
        lambda t: f"{t:%Y%m%d}-{t.hour}:{t.minute}:{t.second}:{t.microsecond // 1000}",
        lambda t: f"{t.timestamp():.3f}",
        lambda t: f"{t.timestamp() * 1000:.0f}",
    ],
)
def test_times_are_those_that_the_time_reader_gives_one_by_one(spell):
    dice, moment, texts = random.Random(1), datetime(2023, 12, 31, 20, tzinfo=UTC), []
    for _ in range(400):
        moment += timedelta(milliseconds=dice.choice([0, 1, 999, 61_000, 700_000]))
        texts.append(spell(moment))
    parser, reader = LogParser(timezone="Asia/Kolkata"), TimeReader(None, "Asia/Kolkata", moment.timestamp())
    parser.start_log(written_at=moment.timestamp())
    records = parser.parse([f"{text} INFO ok" for text in texts])
    assert [record.get("time") for record in records] == [format_time(reader.read(text)) for text in texts]


@pytest.mark.parametrize(
    "unit", ["a ", "1 ", "a=1 ", '"', 'k="', "[", "[a ", "{", "a.", "a-", "=", "\\", "\n "]
)
def test_a_very_long_entry_is_kept_whole_with_a_short_template(unit):
    entry = "2024-03-07 09:05:01 INFO " + unit * (20 * MAX_LINE_LENGTH)
    [record] = LogParser().parse([entry])
    assert record["text"] == entry
    assert len(record["template"]) < 1_000
    assert len(record["spans"]) <= 500


def test_empty_input_and_broken_surrogates():
    assert LogParser().parse([]) == []
    assert [record["text"] for record in LogParser().parse(["", "a\udcffb"])] == ["", "a?b"]
