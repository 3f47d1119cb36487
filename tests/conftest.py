"""Real servers and real worker processes. A server that can't be started fails its tests."""

import os
import subprocess
import uuid

import pytest
from hypothesis import HealthCheck, settings

from dev.kafka_server import KafkaServer
from spanwatch_services.local import processes
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.local.workers import SPANWATCH, Worker, clean_environment

pytest_plugins = ["tests.browser"]

# Tests run in parallel, and a port looks free while its server is down, so each process has its own ports.
processes.PORTS = range(11_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]), 20_000, 16)

# No deadline: the first example pays for compiling the kernels.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The broker that all tests share. A test that stops one makes its own."""
    with KafkaServer(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """The Redis that all tests share. A test that stops, fills or empties one makes its own."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def name():
    """A prefix for topics, groups and keys that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def run():
    """Runs `spanwatch ARGUMENTS...` to its end. With `check`, a failure shows its standard error."""

    def run(*arguments, input=None, env=None, check=True, cwd=None, timeout=240):
        done = subprocess.run(
            [*SPANWATCH, *map(str, arguments)],
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            env=clean_environment(env),
            cwd=cwd,
            timeout=timeout,
        )
        assert not (check and done.returncode), f"exit {done.returncode}: {done.stderr}"
        return done

    return run


@pytest.fixture
def deployment(kafka, redis_server, name):
    """The variables that point a command at the shared servers, under this test's name."""
    return {"SPANWATCH_KAFKA": kafka.address, "SPANWATCH_REDIS": redis_server.url, "SPANWATCH_NAME": name}


@pytest.fixture
def start_worker(tmp_path):
    """Starts `spanwatch SERVICE ARGUMENTS...`. At the end each is killed, and a failed test shows its log."""
    workers = []

    def start(service, *arguments, env=None):
        workers.append(Worker(service, arguments, tmp_path, env))
        return workers[-1].start()

    yield start
    for worker in workers:
        worker.kill()
        print(f"--- {worker.log_path.name}\n{worker.log_path.read_text(errors='replace')[-6000:]}")
