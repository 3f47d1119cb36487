"""A log's values and numbers, as web servers and clusters write them."""

import random

import pytest

from spanwatch import detect_events
from tests.library.events.streams import frame_number, leads, logged, pages
from tests.library.events.test_logs import FRAME, FRAMES, ONSET, at, burst


def visits():
    """Each visitor makes a few requests, five on average."""
    rng, documents = random.Random(0), []
    for frame in range(FRAMES):
        for visitor in range(8):
            count = 1 + int(rng.expovariate(1 / 4.5))
            documents += burst(frame, count, "GET from {ip}", ip=f"10.0.{frame}.{visitor}")
    return documents


def test_visitors_who_each_make_a_few_requests_do_not_page_but_a_flood_does():
    assert detect_events(visits()) == []
    flood = burst(ONSET, 100, "GET from {ip}", ip="203.0.113.9")
    assert leads(pages(detect_events(visits() + flood))) == ["ip = 203.0.113.9"]


@pytest.mark.parametrize(
    ("label", "old", "new"),
    [("pod_name", "db-0", "db-1"), ("hostname", "api-7d9f8b6c5d-x2k9p", "api-5c6b7f9d84-m4n8b")],
)
def test_a_rollout_does_not_page(label, old, new):
    template = f"served by {{{label}}}"
    served = [d for n in range(FRAMES) for d in burst(n, 20, template, **{label: old if n < ONSET else new})]
    assert detect_events(served) == []


@pytest.mark.parametrize("slow", [["cart"], ["cart", "mail", "search", "users"]])
def test_services_that_share_a_log_statement_page_once_when_one_or_all_slow_down(slow):
    rng, documents = random.Random(0), []
    for frame in range(FRAMES):
        for service in ["cart", "mail", "search", "users"] * 15:
            factor = 8 if service in slow and ONSET <= frame < ONSET + 6 else 1
            took = round(rng.lognormvariate(4, 0.4)) * factor
            documents.append(logged(at(frame, rng.random()), "took {ms} ms", service, ms=took))
    (page,) = pages(detect_events(documents))
    assert (page.kind, sorted(page.streams), frame_number(page.start, FRAME)) == ("number", slow, ONSET)
