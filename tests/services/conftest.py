import pytest

from tests.services.topics import Topics


@pytest.fixture
def topics(kafka, name):
    """The labeling topics of this test's deployment."""
    return Topics(kafka.address, name).create_all()
