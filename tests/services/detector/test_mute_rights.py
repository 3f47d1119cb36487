"""`check` says whether the detector can read its mutes."""

import pytest

from spanwatch_services.kafka.cluster import MissingTopic, Refused
from spanwatch_services.preflight.kafka import check_mutes
from tests.services.fake_kafka import FakeCluster


def test_the_mutes_in_force_are_counted():
    kafka = FakeCluster(name="spanwatch.mutes").send([{"phrase": "planned maintenance"}])
    kafka.describe = lambda name: kafka.topic
    assert list(check_mutes(kafka)) == [("ok", "1 phrase(s) are muted")]


@pytest.mark.parametrize(("error", "level"), [(MissingTopic, "ok"), (Refused, "warning")])
def test_a_deployment_from_before_mutes_passes_and_is_told_of_a_missing_right(error, level):
    def describe(name):
        raise error(name)

    kafka = FakeCluster()
    kafka.describe = describe
    assert [finding.level for finding in check_mutes(kafka)] == [level]
