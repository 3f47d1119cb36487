"""A real Apache Kafka broker on loopback, run from the jars that Maven fetches."""

import base64
import fcntl
import hashlib
import os
import re
import subprocess
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Self

from dev import ROOT, TOOLS
from dev.installer import ensure, install
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.processes import Process, failed, free_port
from spanwatch_services.local.programs import Program

JAVA = Program(("java",), apt="default-jre-headless", brew="openjdk", conda="openjdk>=17")
MAVEN = Program(("mvn",), apt="maven", brew="maven", conda="maven")
POM = ROOT / "dev" / "kafka-pom.xml"

QUICK_START = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
FULL_SPEED = ("-Xms1g", "-Xmx1g")

PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    # The defaults assume three brokers.
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # Quick to start, to form a group, and to notice a member or a broker that has died.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.session.timeout.ms": 6000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
}


@cache
def java() -> str:
    """The path of Java 17 or later, which Kafka 4 needs."""
    path = ensure(JAVA)
    if _java_version(path) < 17:
        path = install(JAVA._replace(apt="openjdk-17-jre-headless"))
    if _java_version(path) < 17:
        raise SpanwatchError(f"Kafka needs Java 17 or later: put one on PATH before {path}")
    return path


def _java_version(path: str) -> int:
    found = re.search(
        r'version "(\d+)', subprocess.run([path, "-version"], capture_output=True).stderr.decode()
    )
    return int(found[1]) if found else 0


def kafka_jars() -> Path:
    """The folder of the broker's jars, fetched on first use."""

    def fetch(folder: Path) -> None:
        options = ["-f", str(POM), "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        run_maven("copy-dependencies", options, "Kafka")

    name = f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    return fetch_once(name, "Apache Kafka (45 MB)", fetch)


def fetch_once(name: str, title: str, fetch: Callable[[Path], None]) -> Path:
    """The folder of this name in `TOOLS`. If it is missing, `fetch` fills a folder that then becomes it."""
    folder = TOOLS / name
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Fetching {title} with Maven into {TOOLS}", file=sys.stderr)
            partial = TOOLS / f"{name}.partial"
            fetch(partial)
            partial.rename(folder)
    return folder


def run_maven(goal: str, options: list[str], fetched: str) -> None:
    """A goal of the dependency plugin."""
    goal = f"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:{goal}"
    _run([ensure(MAVEN), "-B", "-q", *options, goal], f"Maven could not fetch {fetched}")


def _run(command: list[str], failure: str) -> None:
    path = os.pathsep.join([str(Path(java()).parent), *os.get_exec_path()])  # For Maven.
    env = os.environ | {"PATH": path}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env)
    if done.returncode:
        raise failed(failure, done.stdout)


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class KafkaServer(Process):
    """Keeps its data in `directory`. `address` is a plaintext listener.

    `properties` override ours, and are read again at each start. Each of `listeners`, such as "SASL_SSL",
    opens another port, found in `addresses`. `format_arguments` (`--add-scram`) go to the storage tool.
    """

    def __init__(
        self,
        directory: Path,
        properties: Mapping[str, object] | None = None,
        port: int | None = None,
        listeners: Sequence[str] = (),
        format_arguments: Sequence[str] = (),
        java_options: Sequence[str] = QUICK_START,
        cluster_id: str | None = None,
    ) -> None:
        self.directory = directory.absolute()
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.addresses = {"PLAINTEXT": self.address} | {
            name: f"127.0.0.1:{free_port()}" for name in ["CONTROLLER", *listeners]
        }
        self.properties = PROPERTIES | self._own_properties() | dict(properties or {})
        self._format_arguments = [f"--cluster-id={cluster_id or new_cluster_id()}", *format_arguments]
        self._file = self.directory / "server.properties"
        self._java = [java(), *java_options, "-XX:-UsePerfData", "-cp", f"{kafka_jars()}/*"]
        super().__init__("Kafka", [*self._java, "kafka.Kafka", self._file], self.directory / "kafka.log")

    def _own_properties(self) -> dict[str, object]:
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = (f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in self.addresses)
        return {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(protocols),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "log.dirs": self.directory / "data",
        }

    def format(self) -> None:
        """Write the properties and, the first time, prepare the data folder."""
        self.directory.mkdir(parents=True, exist_ok=True)
        self._file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not (self.directory / "data" / "meta.properties").exists():
            arguments = ["-c", str(self._file), *self._format_arguments]
            _run([*self._java, "kafka.tools.StorageTool", "format", *arguments], "could not format Kafka")

    def launch(self) -> None:
        """Start it without waiting."""
        if not self.running:
            self.format()
            super().start()

    @property
    def has_started(self) -> bool:
        self.check()
        return "Kafka Server started" in self.log

    def start(self) -> Self:
        self.launch()
        self.wait_until(lambda: self.has_started, "Kafka to start", timeout=240)
        return self
