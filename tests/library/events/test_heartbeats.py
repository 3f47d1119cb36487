"""What came once in every frame is missed only if it had a reason to."""

import pytest

from spanwatch import detect_events
from tests.library.events.streams import START, leads, pages


@pytest.mark.parametrize(("author", "titles"), [("monitor", ["stock check"]), ("customer{}", [])])
def test_a_phrase_that_stops_pages_if_one_author_kept_it_up(author, titles):
    rows = [{"text": f"order {n}", "time": START + n * 30} for n in range(1500)]
    rows += [{"text": "stock check", "time": START + n * 300, "author": author.format(n)} for n in range(100)]
    assert leads(pages(detect_events(rows))) == titles
