"""Which of two stored offsets a worker goes by: its group's, or the copy in the offsets topic."""

import pytest

from spanwatch_services.kafka.group import is_stale
from spanwatch_services.offsets import Fingerprint, StoredOffset


def after(offset, topic_id="now"):
    return StoredOffset(offset + 1, topic_id, Fingerprint(offset, 1000, 7))


@pytest.mark.parametrize(
    ("committed", "copy"),
    [
        pytest.param(after(10), after(20), id="an earlier commit"),
        pytest.param(StoredOffset(0, "now"), after(20), id="the first commit"),
        pytest.param(after(10, ""), after(20), id="an earlier commit, made while the id was unknown"),
        pytest.param(after(30, "before"), after(20), id="a commit from before the topic was recreated"),
    ],
)
def test_the_copy_wins(committed, copy):
    assert is_stale(committed, copy, "now")


@pytest.mark.parametrize(
    ("committed", "copy"),
    [
        pytest.param(after(20), after(20), id="the same"),
        pytest.param(after(30), after(20), id="a commit by a worker that wrote no copy"),
        pytest.param(after(10), after(20, "before"), id="a copy from before the topic was recreated"),
        pytest.param(StoredOffset(10, "now"), after(20), id="a commit of 0.1.0"),
        pytest.param(StoredOffset(0), after(20), id="a reset to the start"),
        pytest.param(StoredOffset(10), after(20), id="a reset"),
        pytest.param(after(20)._replace(offset=10), after(20), id="a reset that kept the metadata"),
    ],
)
def test_the_group_wins(committed, copy):
    assert not is_stale(committed, copy, "now")
