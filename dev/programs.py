"""Programs that only the tests need. `python -m dev.programs` installs all that are missing."""

import sys

from dev.kafka_server import java, kafka_jars
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.programs import Program
from spanwatch_services.local.redis_server import REDIS

CHROMIUM = Program(("chromium", "chromium-browser", "google-chrome"), apt="chromium", brew="chromium")
PROMETHEUS = Program(("prometheus",), apt="prometheus", brew="prometheus", conda="prometheus")
PROMTOOL = PROMETHEUS._replace(names=("promtool",))
ALERTMANAGER = Program(("alertmanager", "prometheus-alertmanager"), apt="prometheus-alertmanager")
COMPOSE = Program(("docker-compose",), apt="docker-compose", brew="docker-compose", conda="docker-compose")
OPENSSL = Program(("openssl",), apt="openssl", brew="openssl", conda="openssl")
GIT = Program(("git",), apt="git", brew="git", conda="git")


def install_all() -> None:
    for program in (REDIS, CHROMIUM, PROMETHEUS, PROMTOOL, ALERTMANAGER, COMPOSE, OPENSSL, GIT):
        program.require()
    java()
    kafka_jars()


if __name__ == "__main__":
    try:
        install_all()
    except SpanwatchError as error:
        sys.exit(str(error))
