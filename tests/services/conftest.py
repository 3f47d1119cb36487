import pytest
import redis

from tests.services.fake_redis import FakeRedis


@pytest.fixture
def fake_redis(monkeypatch):
    """What every `Storage` that is made in this test talks to."""
    fake = FakeRedis()
    monkeypatch.setattr(redis.Redis, "from_url", lambda *arguments, **options: fake)
    return fake
