import pytest

from dev.mock_registry import MockRegistry
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec


@pytest.fixture
def registry():
    with MockRegistry() as server:
        yield server


@pytest.fixture
def decode(registry):
    """Reads one message, as a classifier does."""
    codec = input_codec(Settings(schema_registry=registry.url), "test")
    return lambda message: codec.decode([message])[0]
