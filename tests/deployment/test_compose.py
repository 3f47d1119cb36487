"""docker-compose.yml and the Dockerfile, as far as they can be tried with no Docker engine."""

import json
import re
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import redis
import yaml

from dev import ROOT
from dev.kafka_server import KafkaServer
from dev.programs import compose
from spanwatch_services.local.processes import Process, free_port
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.local.workers import SPANWATCH, clean_environment, http_get
from tests.http_server import TOKEN, request

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
IMAGE_ENVIRONMENT = dict(re.findall(r"(SPANWATCH_\w+)=(\S+)", DOCKERFILE))
METRICS_PORT = IMAGE_ENVIRONMENT["SPANWATCH_METRICS_PORT"]
WORKERS = ["trainer", "classifier", "detector", "serve"]


def read(path):
    return yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", (ROOT / path).read_text()))


SERVICES = read("docker-compose.yml")["services"]


def on_host(service, path):
    """The file of the checkout that a container sees at `path`."""
    for source, target, *_ in (volume.split(":") for volume in SERVICES[service]["volumes"]):
        if source.startswith(".") and path.startswith(target):
            return ROOT / (source + path.removeprefix(target))
    raise AssertionError(f"{path} is not mounted in {service}")


def test_the_compose_client_accepts_the_file():
    command = [*compose(), "--profile", "*", "config", "--services"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == set(SERVICES)


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_private_pinned_and_watched(name):
    service = SERVICES[name]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
    assert "healthcheck" in service or name in ("topics", "traffic")
    assert all(
        (ROOT / volume.partition(":")[0]).exists() for volume in service["volumes"] if volume[0] == "."
    )


def test_the_image_is_not_root_and_has_locked_dependencies():
    assert re.findall(r"^USER (\S+)", DOCKERFILE, re.MULTILINE) == ["10001"]
    assert "--constraint requirements.lock" in DOCKERFILE


def test_grafana_has_no_account_and_opens_on_a_dashboard():
    environment = SERVICES["grafana"]["environment"]
    assert environment["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert environment["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    home = on_host("grafana", environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    (provider,) = read(on_host("grafana", "/etc/grafana/provisioning/dashboards/spanwatch.yml"))["providers"]
    assert on_host("grafana", provider["options"]["path"]) == home.parent
    (source,) = read("config/grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in json.loads(home.read_text())["panels"]} == {source["uid"]}
    assert urlsplit(source["url"]).hostname in SERVICES


def test_prometheus_looks_for_every_worker_where_it_listens():
    (job,) = read(on_host("prometheus", "/etc/prometheus/prometheus.yml"))["scrape_configs"]
    (discovery,) = job["dns_sd_configs"]
    assert discovery["names"] == [
        name for name in SERVICES if SERVICES[name].get("command") == [name] != ["topics"]
    ]
    assert str(discovery["port"]) == METRICS_PORT
    assert IMAGE_ENVIRONMENT["SPANWATCH_METRICS_HOST"] == "0.0.0.0"


def test_the_containers_commands_and_settings_make_a_working_deployment(tmp_path, run):
    """Only addresses and paths are changed: each container's port becomes a free one on loopback."""
    ports = {port: str(free_port()) for port in ("19092", "9092", "29093", "6379", "8080")}

    def local(text):
        return re.sub(r"[\w.]*:(\d+)\b", lambda match: f"127.0.0.1:{ports[match[1]]}", text)

    broker = KafkaServer(tmp_path / "kafka")
    broker.properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): local(value)
        for name, value in SERVICES["kafka"]["environment"].items()
        if name.startswith("KAFKA_")
    } | {"log.dirs": broker.directory / "data"}
    redis_config = [line.strip() for line in " ".join(SERVICES["redis"]["command"]).split("--")[1:]]
    store = RedisServer(tmp_path / "redis", redis_config, int(ports["6379"]))

    def container(name):
        port = str(free_port())
        env = IMAGE_ENVIRONMENT | {key: local(value) for key, value in SERVICES[name]["environment"].items()}
        env["SPANWATCH_CONFIG"] = str(on_host(name, env["SPANWATCH_CONFIG"]))
        env |= {"SPANWATCH_METRICS_HOST": "127.0.0.1", "SPANWATCH_METRICS_PORT": port}
        if name == "serve":
            env |= {"SPANWATCH_HOST": "127.0.0.1", "SPANWATCH_TOKEN": TOKEN}
            env["SPANWATCH_PORT"] = ports[env["SPANWATCH_PORT"]]
        return Process(
            name, [*SPANWATCH, *SERVICES[name]["command"]], tmp_path / name, clean_environment(env)
        )

    def healthy(worker):
        _, _, *arguments = SERVICES[worker.title]["healthcheck"]["test"]
        arguments = [each.replace(METRICS_PORT, worker.env["SPANWATCH_METRICS_PORT"]) for each in arguments]
        return subprocess.run([sys.executable, *arguments], capture_output=True).returncode == 0

    with broker, store, container("topics") as topics:
        assert topics.wait() == 0, topics.log
        assert redis.from_url(store.url).info("persistence")["aof_enabled"]
        trainer, classifier, detector, serve = workers = list(map(container, WORKERS))
        assert not healthy(trainer)
        with trainer, classifier, detector, serve:
            for worker in workers:
                worker.wait_until(lambda worker=worker: healthy(worker), "its health check", 240)
            with container("traffic") as traffic:
                from_host = ["--kafka", f"127.0.0.1:{ports['9092']}"]
                assert "spans" in json.loads(run("tail", "labeled", "-n", 1, *from_host).stdout)
                metrics = f"http://127.0.0.1:{detector.env['SPANWATCH_METRICS_PORT']}/metrics"
                detector.wait_until(lambda: "spanwatch_warming_up 0" in http_get(metrics), "a baseline")
                serve.wait_until(lambda: http_get(f"http://127.0.0.1:{ports['8080']}/readyz"), "a model")
                bearer = {"Authorization": f"Bearer {TOKEN}"}
                assert "spans" in request(int(ports["8080"]), "/v1/label", {"text": "a"}, bearer).json
                traffic.check()
            assert [worker.stop() for worker in workers] == [0] * 4
