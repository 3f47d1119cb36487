import pytest
import redis

from spanwatch_services.errors import Outage
from tests.services.fake_redis import FakeRedis


@pytest.fixture
def fake_redis(monkeypatch):
    """What every `Storage` that is made in this test talks to. The `model` commands find no Kafka."""
    fake = FakeRedis()
    monkeypatch.setattr(redis.Redis, "from_url", lambda *arguments, **options: fake)
    monkeypatch.setattr("spanwatch_services.kafka.cluster.Cluster", _no_kafka)
    return fake


def _no_kafka(settings):
    raise Outage("there is no Kafka in this test")
