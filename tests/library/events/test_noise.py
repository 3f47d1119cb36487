"""What must not page: threads, strays, routines, dates and muted documents; and what must, beside them."""

import random
from datetime import UTC, datetime

import pytest

from spanwatch import Detector, Document, detect_events
from spanwatch.events.frames.dates import is_date, touches_date
from tests.library.events.streams import (
    DAY,
    HOUR,
    START,
    background,
    chatter,
    frame_number,
    frame_of,
    leads,
    pages,
    planted,
)


def by(author, documents):
    for document in documents:
        document.author = author or f"a{document.id}"
    return documents


@pytest.mark.parametrize(
    "thread",
    [
        planted(40, "still waiting on my refund", 15, HOUR),
        frame_of(40, ["where is my refund"] * 30, HOUR),
        [d for n in range(36, 44) for d in planted(n, "still waiting on my refund", 3, HOUR)],
    ],
)
def test_one_author_s_thread_is_no_event_and_the_same_from_many_is(thread):
    usual = by(None, background(46, 30, HOUR))
    assert detect_events(usual + by("ann", thread), "1h") == []
    assert len(pages(detect_events(usual + by(None, thread), "1h"))) == 1


def test_a_few_stray_documents_are_no_event():
    assert detect_events(background(30) + planted(29, "zebra crossing repainted", 4), "1d") == []


def test_a_title_is_never_a_bare_handle_or_a_short_word():
    rng = random.Random(0)
    replies = frame_of(10, (f"@jo_55 {chatter(rng)} {'same problem' * (n % 3 > 0)}" for n in range(15)))
    (alert,) = detect_events(background(11, 100) + replies, "1d")
    assert leads([alert]) == ["same problem"]
    alerts = detect_events(background(11, 100) + planted(10, "his", 12) + planted(10, "@bo", 12), "1d")
    assert [lead not in ("his", "@bo") for lead in leads(alerts)] == [True, True]


def test_replies_that_only_agree_are_titled_by_the_one_that_says_most():
    endings = (
        [f"problem {n}" for n in "abc"] + [f"{n} too" for n in "defghi"] + ["here, the app can't connect"]
    )
    replies = frame_of(10, (f"@jo_55 same {ending}" for ending in endings))
    assert leads(detect_events(background(11, 100) + replies, "1d")) == ["same here, the app can't connect"]


def test_an_event_that_holds_the_name_of_the_last_frames_story_continues_it():
    rng = random.Random(0)
    texts = (f"{chatter(rng)} code expired {chatter(rng)} {'SPRING25' * (n < 14)}" for n in range(30))
    alerts = detect_events(background(12, 100) + planted(10, "SPRING25", 8) + frame_of(11, texts), "1d")
    assert list(zip(leads(alerts), (alert.status for alert in alerts), strict=True)) == [
        ("SPRING25", "new"),
        ("code expired", "continuing"),
    ]


def days_with(hours, sizes, phrase="password reset"):
    return [d for hour, size in zip(hours, sizes, strict=True) for d in planted(hour, phrase, size, HOUR)]


@pytest.mark.parametrize(("period", "learned_after"), [(24, 2), (168, 2), (61, 3)])
def test_a_routine_stops_paging_and_pages_at_six_times_its_size(period, learned_after):
    hours = [14 + period * n for n in range(5)]
    documents = background(hours[-1] + 2, 6, HOUR) + days_with(hours, [20, 22, 18, 21, 120])
    found = pages(detect_events(documents, "1h"))
    assert [frame_number(page.start, HOUR) for page in found] == [*hours[:learned_after], hours[-1]]
    assert 18 <= found[-1].phrases[0].expected <= 22


def test_a_routine_s_phrase_pages_at_another_time_of_day():
    hours = [8, 32, 56, 80, 92]
    found = pages(detect_events(background(95, 30, HOUR) + days_with(hours, [25] * 5), "1h"))
    assert frame_number(found[-1].start, HOUR) == 92


def nightly(nights, line, count=40):
    return [d for n in nights for d in frame_of(2 + 24 * n, (f"{line} {n}{i}" for i in range(count)), HOUR)]


@pytest.mark.parametrize("mute", [(), "nightly backup"])
def test_a_failure_inside_a_routine_or_a_mute_is_its_own_story(mute):
    documents = nightly(range(1, 6), "nightly backup wrote segment") + nightly(
        [5], "nightly backup failed", 15
    )
    found = pages(detect_events(background(124, 20, HOUR) + documents, "1h", mute=mute))
    assert leads(found) == ["nightly backup wrote segment"] * (0 if mute else 2) + ["nightly backup failed"]


def test_a_mute_leaks_no_word_and_no_volume_of_its_documents():
    common = [d for n in range(400) for d in planted(n, "pages", 1, 300)]
    vacuum = frame_of(350, (f"weekly vacuum reclaimed {n} pages" for n in range(200)), 300)
    documents = background(400, 5, 300) + common + vacuum
    assert detect_events(documents)
    assert detect_events(documents, mute="weekly vacuum") == []


def test_a_muted_signature_hides_no_complaint():
    documents = background(12, 100) + planted(11, "card declined", 20)
    for document in documents:
        document.text += " sent from my phone"
    assert leads(detect_events(documents, "1d", mute="sent from my phone")) == ["card declined"]


def test_a_mute_ends_at_its_time_or_when_it_is_removed():
    detector, heard = Detector(frame="1d"), []
    detector.mute("bags lost", until=datetime.fromtimestamp(START + 11 * DAY, UTC))
    detector.mute("gate changed")
    for n in range(20):
        if n == 15:
            detector.unmute("gate changed")
        news = [d for text in ("bags lost", "gate changed") for d in planted(n, text, 4 * n - 30)]
        documents = background([n], 300, seed=n) + (news if n in (10, 13, 19) else [])
        heard += [(n, lead) for lead in leads(detector.close_frame(START + n * DAY, documents).alerts)]
    assert sorted(heard) == [(13, "bags lost"), (19, "bags lost"), (19, "gate changed")]


@pytest.mark.parametrize(
    "stamp", ["On %a, %b %d, %Y at %I:%M %p, Ann wrote:", "%Y-%m-%dT%H:00:00Z", "am %d.%m.%Y um %H:%M", "%A"]
)
def test_dates_and_times_in_the_text_raise_nothing(stamp):
    documents = background(200, 12, HOUR)
    for document in documents:
        document.text += " " + datetime.fromtimestamp(document.time, UTC).strftime(stamp)
    assert leads(detect_events(documents + planted(150, "app is down", 15, HOUR), "1h")) == ["app is down"]


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("on |3| March", True),
        ("|Sun|, Mar 2", True),
        ("2026-|11|-02", True),
        ("gate |12| closed", False),
        ("we |may| go", False),
        ("error |503|", False),
        ("from |10.1.2.30| to", False),
        ("the |Sun| is out", False),
    ],
)
def test_a_number_or_a_name_is_a_date_only_where_it_reads_as_one(marked, wanted):
    before, inside, after = marked.split("|")
    assert touches_date(before + inside + after, len(before), len(before + inside)) == wanted


def test_a_value_is_a_date_only_if_all_of_it_is():
    assert [is_date(value) for value in ("2026-11-02 10:31:05", "10.1.2.30", "due 3 May")] == [
        True,
        False,
        False,
    ]


def test_a_quiet_night_beside_a_steady_heartbeat_raises_nothing():
    day = [n for n in range(600) if n % 288 < 200]
    beats = [d for n in range(600) for d in frame_of(n, (f"heartbeat ok from db{i}" for i in range(8)), 300)]
    alerts = detect_events(background(day, 25, 300) + beats)
    assert [alert.phrases[0].text for alert in alerts if alert.kind != "volume"] == []


def test_markup_accents_and_case_do_not_split_a_phrase():
    forms = [
        "\x1b[31mİSTANBUL café kapalı\x1b[0m",
        "<b>istanbul cafe\u0301</b> kapalı",
        "İstan\u00adbul CAFÉ KAPALI",
    ]
    documents = [d for form in forms for d in planted(10, form, 4)]
    (alert,) = detect_events(background(11) + documents, "1d")
    assert alert.phrases[0].documents == 12
    assert not set("\x1b<>") & set(alert.phrases[0].text + "".join(e.text for e in alert.examples))


def test_a_late_document_counts_in_the_frame_that_it_comes_in():
    detector = Detector(frame="1h")
    for n in range(20):
        detector.close_frame(START + n * HOUR, background([n], 30, HOUR, seed=n))
    late = planted(17, "charged twice", 12, HOUR) + background([17], 300, HOUR)
    closed = detector.close_frame(START + 20 * HOUR, background([20], 30, HOUR) + late)
    assert [(alert.kind, len(alert.phrases)) for alert in closed.alerts] == [("event", 1)]
    with pytest.raises(ValueError, match="over a day before"):
        detector.close_frame(START + 30 * HOUR, [Document("old", START)])


@pytest.mark.parametrize(
    "entry",
    ["could not save order {n} pages", "could not save order {n}\nPoolError: none is free\n\tat db.Pool.get"],
)
def test_a_title_is_a_phrase_of_the_first_line_if_there_is_one(entry):
    entries = frame_of(10, (entry.format(n=n) for n in range(20)))
    assert leads(detect_events(background(11) + entries, "1d")) == ["could not save order"]
