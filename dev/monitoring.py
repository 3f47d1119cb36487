"""Real Prometheus and Alertmanager on loopback, with the shipped configuration but for its addresses."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import yaml

from dev import ROOT
from dev.programs import ALERTMANAGER, PROMETHEUS
from spanwatch_services.local.processes import Process, free_port
from spanwatch_services.local.workers import http_get

CONFIG = ROOT / "config"


class _WebServer(Process):
    def __init__(self, program: str, directory: Path, config: Any, *arguments: str) -> None:
        title = type(self).__name__
        self.address = f"127.0.0.1:{free_port()}"
        file = directory / f"{title}.yml"
        file.write_text(yaml.safe_dump(config))
        command = [program, f"--config.file={file}", f"--web.listen-address={self.address}", *arguments]
        super().__init__(title, command, directory / f"{title}.log")

    def get(self, path: str) -> str | None:
        return http_get(f"http://{self.address}{path}")

    def start(self) -> Self:
        super().start()
        self.wait_until(lambda: self.get("/-/ready"), f"{self.title} to start")
        return self


class Alertmanager(_WebServer):
    """Sends to `webhook`, and looks at each group every second, so that a repeat would soon show."""

    def __init__(self, directory: Path, webhook: str) -> None:
        config = yaml.safe_load((CONFIG / "alertmanager" / "alertmanager.yml").read_text())
        for receiver in config["receivers"]:
            receiver["webhook_configs"][0]["url"] = webhook
        config["route"]["routes"][0]["group_interval"] = "1s"
        storage = f"--storage.path={directory / 'alertmanager'}"
        super().__init__(ALERTMANAGER.require(), directory, config, storage, "--cluster.listen-address=")


class Prometheus(_WebServer):
    """Scrapes the loopback `ports` every second."""

    def __init__(self, directory: Path, ports: Sequence[int], alertmanager: Alertmanager) -> None:
        config = yaml.safe_load((CONFIG / "prometheus" / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(CONFIG / "prometheus" / name) for name in config["rule_files"]]
        config["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": [alertmanager.address]}]}]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        storage = f"--storage.tsdb.path={directory / 'prometheus'}"
        super().__init__(PROMETHEUS.require(), directory, config, storage, "--rules.alert.resend-delay=1s")

    def query(self, expression: str) -> list[dict[str, Any]]:
        """The series that have a number as their value now."""
        answer = self.get(f"/api/v1/query?{urlencode({'query': expression})}")
        assert answer, f"Prometheus refused {expression}"
        return [series for series in json.loads(answer)["data"]["result"] if series["value"][1] != "NaN"]
