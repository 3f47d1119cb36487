"""What only a live detector must handle: silence, its own outages, late documents and mutes."""

import time

from spanwatch_services.detector.mutes import Mute, phrase_to_mute
from tests.services.detector.offline import GRACE, Offline
from tests.services.detector.support_desk import COMPLAINT, FIRST, FRAME, frames

STEP = 600


def live(hours, loud=(), site=None):
    """Sends each document within minutes of its time."""
    site = site or Offline(partitions=2, now=FIRST)
    for hour in hours:
        documents = frames(hour, hour + 1, loud)
        for step in range(FRAME // STEP):
            site.now = FIRST + hour * FRAME + (step + 1) * STEP
            site.service._outages.watched_until = site.now  # As if it had turned ten times a second.
            site.send(documents[step * 10 : step * 10 + 10])
            site.turn()
    return site


def idle(site, seconds, **options):
    for _ in range(seconds // 10):
        site.turn(seconds=10, **options)


def titles(site):
    return [alert["phrases"][0]["text"] for alert in site.alerts if alert["status"] == "new"]


def test_silence_pages_once_without_waiting_for_a_document_and_through_a_restart():
    site = live(range(16))
    idle(site, FRAME + GRACE + 20)
    assert titles(site) == ["all input: 0 documents, usually 60"]
    site.restart()
    idle(site, 2 * FRAME)
    assert (len(titles(site)), site.closed_hours) == (1, 19)


def test_the_log_counts_the_alerts_that_were_published(caplog):
    with caplog.at_level("INFO"):
        idle(live(range(16)), FRAME + GRACE + 20)
    assert caplog.messages == ["published alerts: 1 new, 0 continuing"]


def test_the_end_of_a_replay_is_no_silence():
    site = Offline()
    site.send(frames(0, 16))
    idle(site, 3 * FRAME)
    assert (site.alerts, site.closed_hours) == ([], 16)


def test_its_own_outage_is_no_silence_and_a_silence_that_goes_on_is():
    for fail in (lambda site: idle(site, 3 * FRAME, reachable=False), Offline.restart):
        site = live(range(16))
        fail(site)
        site.now = FIRST + 19 * FRAME
        idle(site, FRAME + 2 * GRACE)
        assert (site.alerts, site.closed_hours) == ([], 20)
        idle(site, FRAME)
        assert [alert["kind"] for alert in site.alerts] == ["volume"]


def test_a_backlog_that_comes_after_its_frames_have_closed_is_counted():
    site = live(range(16))
    site.send([document | {"id": "late"} for document in frames(13, 14, loud=[13])])
    site.turn()
    site.restart()
    live(range(16, 18), site=site)
    assert (titles(site), site.letters) == ([COMPLAINT.phrase], [])


def test_a_document_over_a_day_late_is_a_dead_letter():
    site = live(range(3))
    site.send(frames(-30, -29)[:2])
    site.turn()
    assert site.reasons == {"late": 2}


def test_a_mute_of_a_running_detector_holds_until_it_ends():
    site = live(range(8))
    site.service.read_mutes = lambda: [Mute("charged twice", FIRST + 12 * FRAME), Mute("http://no.words")]
    live(range(8, 12), loud=[10], site=site)
    assert site.alerts == []
    live(range(12, 24), loud=[22], site=site)
    assert titles(site) == [COMPLAINT.phrase]


def test_a_successor_shows_a_fresh_story_again():
    site = live(range(9), loud=[8])
    idle(site, 2 * GRACE)
    site.restart()
    assert [labels[2] for labels in site.service.metrics._stories] == [COMPLAINT.phrase]
    assert all(site.now < until < time.time() for until in site.service.metrics._stories.values())


def test_the_phrase_to_mute_is_the_part_of_a_title_that_stays():
    cases = {
        "event": ("app is down", "app is down"),
        "value": ("ip = 203.0.113.9", "203.0.113.9"),
        "number": ('ms in "took: <*>": 3,300, usually 55', 'ms in "took: <*>"'),
        "volume": ("chat: 0 documents, usually 36", "chat"),
    }
    for kind, (title, phrase) in cases.items():
        assert phrase_to_mute({"kind": kind, "phrases": [{"text": title}]}) == phrase
