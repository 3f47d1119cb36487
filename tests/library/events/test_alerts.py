"""What is an event, and what is not."""

import random
from datetime import date, datetime

import msgspec
import numpy as np
import pytest

from spanwatch import BadRecord, Detector, Document, SpanwatchError, detect_events
from spanwatch.events.frames.documents import as_documents
from tests.library.events.streams import (
    DAY,
    START,
    background,
    chatter,
    frame_number,
    frame_of,
    leads,
    planted,
)


def test_a_surge_is_one_alert_with_the_phrase_as_written():
    (alert,) = detect_events(background(12) + planted(10, "Ice storm in Dallas", 12), "1d")
    wire = msgspec.json.decode(msgspec.json.encode(alert))
    assert wire["phrases"][0] == {
        "text": "Ice storm in Dallas",
        "documents": 12,
        "expected": 0,
        "p_value": alert.p_value,
    }
    assert (wire["start"], wire["end"]) == ("2023-11-25T00:00:00Z", "2023-11-26T00:00:00Z")
    assert (alert.kind, alert.status, alert.scope, alert.documents) == ("event", "new", "global", 12)
    assert alert.p_value < 1e-6
    assert ["Ice storm in Dallas" in example.text for example in alert.examples] == [True] * 3


def test_chance_and_swings_in_volume_raise_few_alerts():
    rng = random.Random(1)
    documents = [d for n in range(600) for d in background([n], each=rng.choice([5, 20, 150]), seed=n)]
    kinds = [alert.kind for alert in detect_events(documents, "1d")]
    assert kinds.count("event") <= 0.015 * 600
    assert kinds.count("volume") <= 0.04 * 600


def test_an_alert_rests_on_the_past_alone_whatever_the_order():
    documents = background(12) + planted(6, "first thing", 12) + planted(10, "second matter", 12)
    alerts = detect_events(documents, "1d")
    assert leads(alerts) == ["first thing", "second matter"]
    assert detect_events(random.Random(0).sample(documents, len(documents)), "1d") == alerts
    assert detect_events([d for d in documents if d.time < START + 7 * DAY], "1d") == alerts[:1]


def test_separate_events_come_most_significant_first():
    documents = background(11) + planted(10, "small trouble", 9) + planted(10, "huge outage", 30)
    assert leads(detect_events(documents, "1d")) == ["huge outage", "small trouble"]


def test_phrases_that_travel_together_are_one_event():
    rng = random.Random(0)
    texts = [f"ferry capsized {chatter(rng)} near Zeebrugge" for _ in range(15)]
    (alert,) = detect_events(background(11) + frame_of(10, texts), "1d")
    assert {phrase.text for phrase in alert.phrases[:2]} == {"ferry capsized", "near Zeebrugge"}


def test_a_story_keeps_its_id_until_it_is_over():
    days = {20: 15, 21: 30, 22: 60, 35: 90}
    alerts = detect_events(
        background(36, 100) + [d for n in days for d in planted(n, "no signal", days[n])], "1d"
    )
    assert [alert.status for alert in alerts] == ["new", "continuing", "continuing", "new"]
    assert [alert.story == alerts[0].story for alert in alerts] == [True, True, True, False]
    assert len({alert.id for alert in alerts}) == 4


def test_a_rise_too_slow_for_one_frame_is_caught():
    trickle = [d for n in range(300, 324) for d in planted(n, "card declined", 1, frame=300)]
    first, *rest = detect_events(background(330, 6, frame=300) + trickle)
    assert (leads([first]), first.status) == (["card declined"], "new")
    assert first.documents == first.phrases[0].documents == frame_number(first.start, 300) - 299 <= 12
    assert first.since < first.start
    assert len(first.examples) == 3
    assert {alert.story for alert in rest} == {first.story}


def test_many_who_type_the_same_thing_are_an_event():
    (alert,) = detect_events(background(11) + frame_of(10, ["App is down", "app is down!"] * 100), "1d")
    assert (leads([alert]), alert.documents, alert.phrases[0].documents) == (["App is down"], 200, 200)


@pytest.mark.parametrize("line", ["disk retry on sda", "request {n} timed out"])
def test_a_log_line_that_comes_ten_times_as_often_is_an_event(line):
    lines = [
        d
        for n in range(21)
        for d in frame_of(n, (line.format(n=f"{n}x{i}") for i in range(8 if n < 20 else 80)))
    ]
    (alert,) = detect_events(background(21, 100) + lines, "1d")
    assert (frame_number(alert.start), alert.documents) == (20, 80)


def test_copies_and_links_do_not_drown_a_frame():
    spam = frame_of(10, (f"buy w0 w1 cheap pills now http://spam.example/{n}" for n in range(3000)))
    alerts = detect_events(background(11) + spam + planted(10, "bridge closed", 12), "1d")
    assert leads(alerts) == ["buy w0 w1 cheap pills now", "bridge closed"]


def test_a_long_passage_is_quoted_from_its_start():
    passage = " ".join(f"p{n}" for n in range(800))
    (alert,) = detect_events(background(11) + planted(10, passage, 20), "1d")
    assert leads([alert]) == ["p0 p1 p2 p3 p4 p5 p6 p7 p8 p9 p10 p11…"]
    assert len(msgspec.json.encode(alert)) < 3000


def test_a_script_without_spaces_needs_no_setting():
    assert leads(detect_events(background(11) + planted(10, "泸定地震", 12), "1d")) == ["泸定地震"]


def three_streams(frames=21):
    return [d for stream in "abc" for d in background(frames, stream=stream)]


def test_an_event_is_local_or_global():
    everywhere = [d for stream in "abc" for d in planted(20, "solar eclipse", 8, stream=stream)]
    alerts = detect_events(three_streams() + planted(15, "gate change", 12, stream="b") + everywhere, "1d")
    assert [(a.scope, sorted(a.streams)) for a in alerts] == [("local", ["b"]), ("global", ["a", "b", "c"])]


def test_a_phrase_usual_in_one_stream_is_an_event_in_another():
    usual = [d for n in range(21) for d in planted(n, "refund", 150, stream="a")]
    (alert,) = detect_events(three_streams() + usual + planted(20, "refund", 12, stream="b"), "1d")
    assert (leads([alert]), alert.streams, alert.documents) == (["refund"], ["b"], 12)


def test_a_late_source_and_a_new_mix_of_sources_are_no_event():
    late = [
        d for n in range(10, 21) for d in planted(n, "dear American", 400 if n == 19 else 60, stream="late")
    ]
    assert {alert.kind for alert in detect_events(three_streams() + late, "1d")} == {"volume"}


def heartbeats(frames, text="heartbeat ok from db1", each=3):
    return [d for n in frames for d in frame_of(n, [text] * each, frame=300)]


def test_a_steady_phrase_that_stops_is_one_change_each_time():
    beats = heartbeats([*range(100), *range(110, 200)])
    alerts = detect_events(background(240, 10, frame=300) + beats)
    assert [(a.kind, frame_number(a.since, 300)) for a in alerts] == [("change", 100), ("change", 200)]
    assert frame_number(alerts[0].start, 300) <= 104
    assert alerts[0].phrases[0].text == alerts[0].examples[0].text == "heartbeat ok from db1"
    assert (alerts[0].phrases[0].documents, alerts[0].phrases[0].expected) == (0, 3)


def test_a_long_steady_text_does_not_stop_because_another_shares_its_start():
    words = [f"beat{n}" for n in range(150)]
    beats = [d for n in range(90) for d in frame_of(n, [" ".join(words)], frame=300)]
    assert (
        detect_events(background(90, 10, frame=300) + beats + frame_of(60, [" ".join(words[:120])], 300))
        == []
    )


def test_a_flood_that_falls_to_a_trickle_is_a_change():
    beats = heartbeats(range(60), each=100) + heartbeats(range(60, 80), each=2)
    (alert,) = detect_events(background(80, 10, frame=300) + beats)
    assert (alert.kind, alert.documents) == ("change", 2)


@pytest.mark.parametrize("mute", ["fleek", "ON FLEEK!", "our fleet is on fleek today"])
def test_a_muted_phrase_silences_its_story_and_no_other(mute):
    documents = background(11) + planted(10, "our fleet is on fleek today", 20) + planted(10, "bags lost", 12)
    assert leads(detect_events(documents, "1d", mute=mute)) == ["bags lost"]


def test_muting_a_common_word_hides_no_event_that_holds_it():
    usual = [d for n in range(11) for d in planted(n, "Tuesday", 60)]
    alerts = detect_events(
        background(11) + usual + planted(10, "crash on Tuesday", 12), "1d", mute=["tuesday"]
    )
    assert leads(alerts) == ["crash on Tuesday"]


def test_copies_and_changes_can_be_muted():
    documents = (
        background(130, 10, frame=300) + heartbeats(range(100)) + heartbeats([120], "app is down", 200)
    )
    assert [alert.kind for alert in detect_events(documents)] == ["change", "event"]
    assert detect_events(documents, mute=["heartbeat", "is down"]) == []


def test_redacted_examples_have_no_text():
    (alert,) = detect_events(background(11) + planted(10, "bags lost", 12), "1d", redact=True)
    assert [list(example) for example in msgspec.to_builtins(alert.examples)] == [["id"]] * 3


def test_warm_up_is_visible_and_silent():
    detector, seen = Detector(frame="1d"), []
    for n in range(4):
        seen.append(detector.warming_up)
        closed = detector.close_frame(START + n * DAY, background([n], seed=n) + planted(n, f"news{n}", 30))
        assert bool(closed.alerts) != seen[-1]
    assert seen == [True, True, False, False]
    assert detector.top_phrases(1)[0].text == "news3"
    detector.close_frame(START + 4 * DAY, background([4], stream="late"))
    assert (detector.warming_up, detector.warming_streams) == (False, ["late"])


def test_mappings_will_do_for_documents():
    documents = background(11) + planted(10, "bags lost", 12)
    rows = [
        {"id": d.id, "text": d.text, "time": datetime.fromtimestamp(d.time).astimezone()} for d in documents
    ]
    assert detect_events(rows, "1d") == detect_events(documents, "1d")
    with pytest.raises(BadRecord, match="document 1: it needs a `time`"):
        detect_events([rows[0], {"text": "when?"}])


@pytest.mark.parametrize(
    "time",
    [np.datetime64(START, "s").astype("M8[ns]"), date(2023, 11, 15), np.int64(START), START * 1000],
)
def test_a_notebook_s_values_will_do_for_documents(time):
    row = {"text": np.str_("up"), "time": time, "id": np.int64(7), "stream": float("nan")}
    wanted = msgspec.json.encode([Document("up", float(START), 7)])
    for given in ([row], [Document(**row)]):
        assert msgspec.json.encode(as_documents(given)) == wanted


@pytest.mark.parametrize("time", [np.datetime64("NaT", "ns"), float("nan"), float("inf"), 20231115, None])
def test_a_missing_or_doubtful_time_names_its_document(time):
    with pytest.raises(BadRecord, match=r"document 1: .*time"):
        detect_events([Document("up", START), {"text": "up", "time": time}])


def test_one_text_is_not_taken_for_a_list_of_letters():
    with pytest.raises(TypeError, match="not as one str"):
        as_documents("so it goes", default_time=0.0)


def test_nothing_and_wordless_texts_give_no_alerts():
    assert detect_events([]) == detect_events([Document("!!", START + n * 300) for n in range(5)]) == []


@pytest.mark.parametrize(
    "settings",
    [{"frame": "5"}, {"frame": 0.5}, {"memory": "lots"}, {"memory": 9}, {"half_life": "5m"}, {"mute": "?"}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SpanwatchError):
        Detector(**settings)


def test_context_is_whole_phrases_and_never_scraps():
    usual = [d for n in range(20) for text in ("Hong Kong Airport", "de") for d in planted(n, text, 2)]
    rng = random.Random(0)
    texts = [f"typhoon {chatter(rng, 2)} Hong Kong Airport {chatter(rng, 2)} de" for _ in range(9)]
    (alert,) = detect_events(background(21, 100) + usual + frame_of(20, texts), "1d")
    assert [(p.text, p.context) for p in alert.phrases] == [("typhoon", False), ("Hong Kong Airport", True)]


def test_a_second_disaster_is_a_new_story_though_it_draws_the_same_words():
    rng = random.Random(0)

    def disaster(number, name, count):
        return frame_of(number, (f"{name} {chatter(rng)} {'prayers' * (i % 2)}" for i in range(count)))

    documents = (
        background(23, 100) + disaster(20, "marathon bombing", 20) + disaster(22, "plant explosion", 80)
    )
    first, second = detect_events(documents, "1d")
    assert all("prayers" in [phrase.text for phrase in alert.phrases] for alert in (first, second))
    assert (second.status, second.phrases[0].text) == ("new", "plant explosion")


def test_a_common_word_that_a_story_carried_up_is_no_story_of_its_own():
    burst = [d for n in range(300, 306) for d in planted(n, "fleet w9 fleek", 25, frame=300)]
    alerts = detect_events(background(340, 12, frame=300) + burst)
    assert all("fleet w9 fleek" in lead for lead in leads(alerts))
    assert [alert.status for alert in alerts].count("new") == 1
