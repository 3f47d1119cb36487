import pytest

from tests.services.examples import orders, trained
from tests.system.deployment import Deployment
from tests.system.topics import Topics


@pytest.fixture
def topics(kafka, name):
    """The labeling topics of this test's deployment."""
    return Topics(kafka.address, name).create_all()


@pytest.fixture
def site(topics, redis_server, run, start_worker):
    """A deployment on the shared servers."""
    return Deployment(topics, redis_server.url, run, start_worker)


@pytest.fixture(scope="session")
def orders_model(tmp_path_factory):
    """A model file that has learned 200 generated orders."""
    path = tmp_path_factory.mktemp("model") / "orders.model"
    trained(orders(200)).save(path)
    return path
