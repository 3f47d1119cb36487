"""Programs that the tests need. `python -m dev.programs [redis]` installs all that are missing, or Redis."""

import shutil
import subprocess
import sys

from dev.installer import ensure
from dev.kafka_server import java, kafka_jars
from dev.registry_server import registry_jar
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.programs import Program
from spanwatch_services.local.redis_server import REDIS

CHROMIUM = Program(("chromium", "chromium-browser", "google-chrome"), apt="chromium", brew="chromium")
PROMETHEUS = Program(("prometheus",), "prometheus", "prometheus", "prometheus", apt_starts_service=True)
PROMTOOL = PROMETHEUS._replace(names=("promtool",))
ALERTMANAGER = Program(
    ("alertmanager", "prometheus-alertmanager"), "prometheus-alertmanager", apt_starts_service=True
)
OPENSSL = Program(("openssl",), apt="openssl", brew="openssl", conda="openssl")
GIT = Program(("git",), apt="git", brew="git", conda="git")
HELM = Program(("helm",), brew="helm", conda="kubernetes-helm")
KUBE_APISERVER = Program(("kube-apiserver",), conda="kubernetes-server")
ETCD = Program(("etcd",), brew="etcd", conda="etcd")
_NEEDED = (REDIS, CHROMIUM, PROMETHEUS, PROMTOOL, ALERTMANAGER, OPENSSL, GIT, HELM, KUBE_APISERVER, ETCD)


def compose() -> list[str]:
    """The Compose client. It can check a file with no engine running."""
    if (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    ):
        return ["docker", "compose"]
    # Debian's is several major versions behind.
    old = None if shutil.which("micromamba") else "docker-compose"
    return [ensure(Program(("docker-compose",), apt=old, brew="docker-compose", conda="docker-compose"))]


def install_all() -> None:
    for program in _NEEDED:
        ensure(program)
    compose()
    java()
    kafka_jars()
    registry_jar()


if __name__ == "__main__":
    try:
        if sys.argv[1:] == ["redis"]:
            ensure(REDIS)
        else:
            install_all()
    except SpanwatchError as error:
        sys.exit("\n".join([str(error), *getattr(error, "__notes__", ())]))
