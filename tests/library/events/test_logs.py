"""Each kind of incident in a log pages once, in time, and says what is wrong."""

import random

import pytest

from spanwatch import Detector, detect_events, find_stories
from spanwatch.events import Options
from spanwatch.events.frames.frame import in_frames
from spanwatch.records import Document
from tests.library.events.streams import START, frame_number, leads, logged, pages

FRAME, FRAMES, ONSET = 300, 150, 100


def at(frame, part=0.5):
    return START + (frame + part) * FRAME


def usual(frames=FRAMES, slow=()):
    rng, documents = random.Random(0), []
    for frame in range(frames):
        for _ in range(rng.randint(6, 12)):
            took = round(rng.lognormvariate(4, 0.4)) * (20 if frame in slow else 1)
            host = f"web{rng.randrange(4)}"
            documents.append(logged(at(frame, rng.random()), "{host} took {ms} ms", host=host, ms=took))
        for _ in range(rng.randint(4, 8)):
            address = f"10.0.{rng.randrange(256)}.{rng.randrange(256)}"
            documents.append(logged(at(frame, rng.random()), "login from {ip}", "auth", ip=address))
    return documents


def burst(frame, count, *entry, **values):
    return [logged(at(frame, n / count), *entry, **values) for n in range(count)]


def without(documents, frames, stream=None):
    return [d for d in documents if (d.time - START) // FRAME not in frames or stream not in (None, d.stream)]


INCIDENTS = {
    "novel": (usual() + burst(ONSET, 1, "page checksum mismatch", "api", "FATAL"), "page checksum mismatch"),
    "value": (usual() + burst(ONSET, 25, "login from {ip}", "auth", ip="203.0.113.9"), "ip = 203.0.113.9"),
    "number": (usual(slow=range(ONSET, ONSET + 12)), 'ms in "<*> took <*> ms": '),
    "volume": (without(usual(), range(ONSET, ONSET + 30), "auth"), "auth: 0 documents, usually "),
}


def test_a_first_error_is_ranked_by_all_the_documents_before_it():
    plain = [Document("served", at(frame)) for frame in range(FRAMES)]
    (page,) = detect_events(plain + burst(99, 1, "disk is full", "api", "ERROR"))
    assert (page.kind, page.p_value) == ("novel", 0.01)


def test_an_uneventful_log_raises_nothing():
    assert detect_events(usual(600)) == []


@pytest.mark.parametrize("kind", INCIDENTS)
def test_an_incident_pages_once_and_says_what_is_wrong(kind):
    documents, title = INCIDENTS[kind]
    (page,) = pages(detect_events(documents))
    assert (page.kind, page.phrases[0].text[: len(title)]) == (kind, title)
    assert ONSET <= frame_number(page.start, FRAME) <= ONSET + 2


@pytest.mark.parametrize(("kind", "frames"), [("novel", 1), ("value", 1), ("number", 12), ("volume", 30)])
def test_with_hindsight_a_story_has_its_length_and_its_documents(kind, frames):
    documents, _ = INCIDENTS[kind]
    (story,) = find_stories([{"id": n, **fields_of(d)} for n, d in enumerate(documents)])
    assert (story.kind, frame_number(story.end, FRAME)) == (kind, ONSET + frames)
    assert ONSET - 1 <= frame_number(story.onset, FRAME) <= ONSET
    own = {"novel": "checksum", "value": "203.0.113.9", "number": "took"}.get(kind)
    assert own is None or {own in documents[n].text for n in story.document_ids} == {True}


def fields_of(document):
    return {
        name: getattr(document, name) for name in ("text", "time", "stream", "level", "template", "spans")
    }


@pytest.mark.parametrize("kind", INCIDENTS)
def test_a_detector_rebuilt_just_before_or_during_an_incident_pages_the_same(kind):
    options = Options()
    frames, detector = list(in_frames(INCIDENTS[kind][0], options)), Detector(options)
    closed, states = zip(*((detector.close_frame(*frame), detector.state()) for frame in frames), strict=True)
    for crash in (ONSET - 1, ONSET + 3):
        rebuilt = Detector.restore(options, states[crash], frames)
        assert tuple(rebuilt.close_frames(frames[crash + 1 :])) == closed[crash + 1 :]


@pytest.mark.parametrize(
    ("kind", "mute"),
    [("novel", "checksum"), ("value", "203.0.113.9"), ("number", "took"), ("volume", "auth")],
)
def test_each_kind_can_be_muted(kind, mute):
    alerts = detect_events(INCIDENTS[kind][0], mute=mute)
    assert kind not in [alert.kind for alert in alerts]


@pytest.mark.parametrize("kind", ["novel", "value", "number"])
def test_redaction_hides_values_and_templates(kind):
    (page,) = pages(detect_events(INCIDENTS[kind][0], redact=True))
    assert {phrase.text for phrase in page.phrases} == {"[redacted]"}


def test_silence_of_everything_is_one_story_and_is_dated_in_the_empty_frames():
    (page,) = pages(detect_events(without(usual(), range(ONSET, ONSET + 30))))
    assert (page.kind, page.scope, frame_number(page.start, FRAME)) == ("volume", "global", ONSET)


def test_a_last_frame_that_is_cut_short_is_no_drop():
    assert detect_events([d for d in usual(ONSET + 1) if d.time < at(ONSET, 0.05)]) == []


def test_a_period_in_which_nothing_could_be_received_is_no_silence():
    detector = Detector()
    detector.excuse(at(ONSET, 0), at(ONSET + 30, 0))
    frames = in_frames(without(usual(), range(ONSET, ONSET + 30)), detector.options)
    assert [alert for closed in detector.close_frames(frames) for alert in closed.alerts] == []


def test_an_outage_that_shows_in_several_ways_is_one_page_that_names_them():
    errors = [d for n in range(3) for d in burst(ONSET + n, 30, "database is unreachable", "api", "ERROR")]
    documents = without(usual(slow=range(ONSET, ONSET + 3)), range(ONSET, ONSET + 9), "auth") + errors
    alerts = detect_events(documents)
    (page,) = pages(alerts)
    assert page.phrases[0].text == "database is unreachable"
    assert any("took" in phrase.text for phrase in page.phrases)
    assert any("auth: 0 documents" in phrase.text for alert in alerts for phrase in alert.phrases)


def test_an_outage_pages_again_when_it_returns_but_not_while_it_lasts():
    frames = [*range(40, 100), *range(130, 134)]
    errors = [d for n in frames for d in burst(n, 10 if n < 100 else 60, "pool exhausted", "api", "ERROR")]
    assert [frame_number(page.start, FRAME) for page in pages(detect_events(usual() + errors))] == [40, 130]


def test_a_new_harmless_line_and_a_merged_template_are_no_news():
    known = [d for n in range(FRAMES) for d in burst(n, 1, "disk sda is slow", "api", "ERROR")]
    for number, document in enumerate(known):
        document.template_id = "old"
        if number >= ONSET:
            document.template_id, document.replaces = "new", ["old"]
    assert detect_events(usual() + known + burst(ONSET, 1, "cache warmed")) == []


def test_a_new_value_pages_only_in_a_field_that_seldom_has_one():
    new = burst(ONSET, 1, "{host} took {ms} ms", host="rogue", ms=55)
    new += burst(ONSET, 1, "login from {ip}", "auth", ip="8.8.8.8")
    assert leads(detect_events(usual() + new)) == ["host = rogue"]


def test_a_watched_field_of_plain_documents_is_tested():
    rng = random.Random(0)
    rows = [
        {"text": "flight late", "time": at(n // 20, n % 20 / 20), "airport": rng.choice("ABCDEFGHIJKL") * 3}
        for n in range(20 * FRAMES)
    ]
    for row in rows[20 * ONSET :][:20]:
        row["airport"] = "DDD"
    assert leads(pages(detect_events(rows, watch=["airport"]))) == ["airport = DDD"]


def test_fields_of_unique_ids_and_of_sessions_stay_quiet_and_small():
    detector, rng, later = Detector(memory="64MB"), random.Random(0), []
    for frame in range(200):
        documents = [logged(at(frame), "request {id}", id=f"r{rng.random()}") for _ in range(100)]
        documents += [
            d for _ in range(2) for d in burst(frame, 9, "in {session}", session=f"s{rng.random()}")
        ]
        alerts = detector.close_frame(START + frame * FRAME, documents).alerts
        later += alerts if frame > 20 else []
    assert later == []
    assert detector.memory < 2**21


def test_a_known_error_that_comes_again_hours_after_its_burst_is_no_new_page():
    error = ("inventory timed out", "api", "ERROR")
    trickle = [d for n in range(0, 520, 9) for d in burst(n, 1, *error)]
    surge = [d for n in range(450, 453) for d in burst(n, 30, *error)]
    assert len(pages(detect_events(usual(520) + trickle + surge))) == 1


def test_a_value_that_comes_again_hours_after_its_burst_pages_only_if_it_surges_again():
    def logins(frames, count):
        return [d for n in frames for d in burst(n, count, "login from {ip}", "auth", ip="203.0.113.9")]

    documents = usual(600) + logins(range(0, 600, 20), 1) + logins([450, 451, 452, 560], 25)
    assert [frame_number(page.start, FRAME) for page in pages(detect_events(documents))] == [450, 560]


def test_the_end_of_a_one_off_jobs_stream_is_no_silence():
    job = [d for n in range(3) for d in burst(ONSET + n, 15, "step done", "migration")]
    assert [alert for alert in detect_events(usual() + job) if alert.end.timestamp() > at(ONSET + 3)] == []


def test_the_pauses_of_a_log_that_is_written_in_bursts_are_no_silence():
    frames = [0, 1, 2, 300, 301, 1000, 1500, 1501, 1900]
    alerts = detect_events([d for n in frames for d in burst(n, 400, "package unpacked")])
    assert [title for title in leads(alerts) if ": 0 documents" in title] == []


def test_silence_after_a_quiet_spell_is_titled_and_dated_as_silence():
    counts = [100] * 60 + [45] * 20 + [0] * 5 + [100] * 5
    documents = [d for n, count in enumerate(counts) for d in burst(n, count, "served")]
    (page,) = pages(detect_events(documents))
    assert page.phrases[0].text.startswith("api: 0 documents, usually ")
    assert frame_number(page.since, FRAME) == 80


@pytest.mark.parametrize(
    ("level", "hours", "paged"),
    [
        (
            "FATAL",
            [20, 23, 51, 64, 90, 107, 126, 137, 165, 178, 199],
            [20, 51, 64, 90, 107, 126, 137, 165, 178, 199],
        ),
        ("FATAL", [26, 50, 74, 98, 122, 135, 146], [26, 50, 74, 135]),
        ("ERROR", [20, 30, 61, 70, 100], [20, 61, 100]),
        ("ERROR", [20, 51, 90, 120, 157, 190], [20, 51, 90, 120]),
    ],
    ids=["irregular", "nightly", "an error, after a day", "errors that often come back"],
)
def test_an_error_pages_again_when_it_returns_off_schedule(level, hours, paged):
    steady = [logged(START + minute * 60, "served") for minute in range(0, 210 * 60, 10)]
    failures = [logged(START + hour * 3600, "replica is lost", "api", level) for hour in hours]
    alerts = detect_events(steady + failures, frame="1h")
    assert [frame_number(page.start, 3600) for page in pages(alerts)] == paged
    first, second, *_ = (page.phrases[0].last_seen for page in pages(alerts))
    assert (first, frame_number(second, 3600)) == (None, max(hour for hour in hours if hour < paged[1]))


@pytest.mark.parametrize(("level", "count"), [("LOG", 0), ("Note", 0), ("INF", 0), ("dbg", 0), ("ERRO", 1)])
def test_a_level_means_the_same_as_it_does_to_the_log_parser(level, count):
    alerts = detect_events(usual() + burst(ONSET, 1, "checkpoint was skipped", "api", level), FRAME)
    assert len(pages(alerts)) == count
