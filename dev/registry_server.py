"""A real Schema Registry on loopback: Apicurio Registry, which keeps its schemas in memory."""

import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from dev import TOOLS
from dev.kafka_server import QUICK_START, fetch_once, java, run_maven
from spanwatch_services.local.processes import Process, free_port

VERSION = "2.3.1.Final"


def registry_jar() -> Path:
    """The server's jar, fetched on first use."""

    def fetch(folder: Path) -> None:
        with TemporaryDirectory(dir=TOOLS) as download:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            run_maven("copy", [artifact, f"-DoutputDirectory={download}"], "Apicurio Registry")
            with tarfile.open(next(Path(download).glob("*.tar.gz"))) as archive:
                archive.extractall(folder)

    folder = fetch_once(f"apicurio-{VERSION}", "Apicurio Registry (100 MB)", fetch)
    return folder / f"apicurio-registry-app-{VERSION}-runner.jar"


class RegistryServer(Process):
    """`url` is that of the API which is compatible with Confluent's."""

    def __init__(self, directory: Path) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        options = [*QUICK_START, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        command = [java(), *options, "-jar", registry_jar()]
        super().__init__("Schema Registry", command, directory / "registry.log")

    def start(self) -> Self:
        super().start()
        self.wait_until(lambda: "Listening on" in self.log, "Schema Registry to start", timeout=280)
        return self
