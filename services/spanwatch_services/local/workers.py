"""A spanwatch service as a process of its own."""

import os
import sys
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from spanwatch_services.local.processes import Process, free_port

SPANWATCH = [sys.executable, "-m", "spanwatch_services"]

_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http_get(url: str) -> str | None:
    """The body of a local server's answer, or None if it is down or answers with an error."""
    try:
        with _without_proxy.open(url, timeout=5) as response:
            return response.read().decode()
    except OSError:
        return None


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment without its spanwatch settings, which may be meant for a real deployment."""
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith("SPANWATCH_")}
    return kept | dict(extra or {})


class Worker(Process):
    """`spanwatch SERVICE ARGUMENTS...`, with its metrics on a free port."""

    def __init__(
        self,
        service: str,
        arguments: Sequence[object],
        directory: Path,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.service = service
        self.metrics_port = free_port()
        command = [*SPANWATCH, service, "--metrics-port", self.metrics_port, *arguments]
        log_path = directory / f"{service}-{self.metrics_port}.log"
        super().__init__(f"the {service}", command, log_path, clean_environment(env))

    def get(self, path: str) -> str | None:
        return http_get(f"http://127.0.0.1:{self.metrics_port}{path}")

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the series with this name and these labels; 0 if there is none."""
        lines = [line for line in (self.get("/metrics") or "").split("\n") if line.startswith(name)]
        return sum(
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    @property
    def ready(self) -> bool:
        return self.get("/readyz") is not None

    def wait_ready(self, timeout: float = 240) -> Self:
        self.wait_until(lambda: self.ready, f"{self.title} to be ready", timeout)
        return self
