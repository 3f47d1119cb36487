"""The Helm chart, as far as it can be tried with no Kubernetes node."""

import json
import os
import subprocess
import tomllib
from contextlib import ExitStack

import pytest
import yaml

from dev import ROOT
from dev.kubernetes import running_api_server
from dev.programs import HELM
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.processes import Process, free_port
from spanwatch_services.local.workers import SPANWATCH, clean_environment, http_get
from spanwatch_services.settings.loader import load
from tests.deployment.test_compose import IMAGE_ENVIRONMENT
from tests.http_server import TOKEN, request
from tests.services.examples import orders

CHART = ROOT / "config/helm/spanwatch"
EVERY_VALUE = {
    "image": {"repository": "registry.example/spanwatch", "tag": "7", "pullSecrets": ["registry"]},
    "settings": {
        "batch_size": 1_000_000,
        "review_below": 0.5,
        "confidence": True,
        "mask_field": ["password", "token"],
        "mute": ['say "<hi>" é', "a\\b"],
        "rule": [r"secret=password=(?P<span>\S+)"],
        "librdkafka": {"security.protocol": "SASL_SSL", "linger.ms": 5},
    },
    "secrets": {"SPANWATCH_REDIS": {"name": "redis", "key": "reader"}},
    "trainer": {
        "secrets": {"SPANWATCH_REDIS": {"name": "redis", "key": "writer"}},
        "args": ["--window", 10**7],
    },
    "secretFiles": ["kafka-tls"],
    "env": [{"name": "TZ", "value": "UTC"}],
    "volumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
    "volumeMounts": [{"name": "models", "mountPath": "/models"}],
    "serviceAccountName": "workers",
    "podAnnotations": {"example.com/note": True},
    "podLabels": {"team": 7},
    "nodeSelector": {"pool": "streams"},
    "tolerations": [{"key": "streams", "operator": "Exists"}],
}
OPERATORS = {
    "monitoring": {"podMonitor": True, "rules": True, "labels": {"release": "prometheus"}},
    "autoscaling": {"enabled": True, "lagPerReplica": 2_000_000},
}


@pytest.fixture
def helm(tmp_path):
    """Runs Helm with none of the user's own clusters or state."""

    def helm(*arguments, values=None, kubeconfig=os.devnull):
        env = {"HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)}
        command = [HELM.require(), *map(str, arguments), "--values", "-"]
        done = subprocess.run(
            command, input=json.dumps(values or {}), env=env, capture_output=True, text=True
        )
        if done.returncode:
            raise SpanwatchError(done.stdout + done.stderr)
        return done.stdout

    return helm


@pytest.fixture
def render(helm):
    def render(values):
        rendered = yaml.safe_load_all(helm("template", "spanwatch", CHART, "-n", "streams", values=values))
        return {(item["kind"], item["metadata"]["name"]): item for item in rendered if item}

    return render


def container_of(item):
    (container,) = item["spec"]["template"]["spec"]["containers"]
    return container


def test_the_chart_passes_lint_and_names_this_release(helm):
    for values in ({}, EVERY_VALUE | OPERATORS):
        assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_values_in_the_guide_make_a_deployment(render, tmp_path):
    guide = (ROOT / "docs/guides/deploy.md").read_text()
    items = render(yaml.safe_load(guide.split('```yaml title="production.yaml"')[1].split("```")[0]))
    (tmp_path / "toml").write_text(items["ConfigMap", "spanwatch"]["data"]["spanwatch.toml"])
    assert load({}, tmp_path / "toml", {}).librdkafka["security.protocol"] == "SASL_SSL"
    assert ("Deployment", "spanwatch-serve") in items


def test_values_reach_the_settings_unchanged(render, tmp_path):
    items = render(EVERY_VALUE)
    (tmp_path / "toml").write_text(items["ConfigMap", "spanwatch"]["data"]["spanwatch.toml"])
    settings = load({}, tmp_path / "toml", {})
    assert {key: getattr(settings, key) for key in EVERY_VALUE["settings"]} == EVERY_VALUE["settings"]
    assert type(settings.librdkafka["linger.ms"]) is int
    assert container_of(items["Deployment", "spanwatch-trainer"])["args"] == [
        "trainer",
        "--window",
        "10000000",
    ]
    for role, key in (("trainer", "writer"), ("classifier", "reader"), ("serve", "reader")):
        env = {each["name"]: each for each in container_of(items["Deployment", f"spanwatch-{role}"])["env"]}
        assert env["SPANWATCH_REDIS"]["valueFrom"]["secretKeyRef"]["key"] == key
        assert ("SPANWATCH_TOKEN" in env) == (role == "serve")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"settings": {"redis": "redis://:hunter2@redis:6379"}}, "name a Secret"),
        ({"settings": {"librdkafka": {"sasl.password": "hunter2"}}}, "name a Secret"),
        ({"settings": {"registry_properties": {"basic.auth.user.info": "a:hunter2"}}}, "name a Secret"),
        ({"settings": {"librdkafka": {"ssl": {"key": {"pem": "hunter2"}}}}}, "name a Secret"),
        ({"settings": {"schema_registry": "https://a:hunter2@registry"}}, "name a Secret"),
        ({"settings": {"token": "hunter2"}}, "name a Secret"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"image": {"pullSecrets": [{"name": "registry"}]}}, "pullSecrets"),
        ({"classifier": {"replica": 3}}, "replica"),
        ({"autoscaling": {"enabled": True}}, "needs monitoring.podMonitor"),
    ],
)
def test_a_mistake_in_the_values_is_refused(render, values, message):
    with pytest.raises(SpanwatchError, match=message):
        render(values)


def test_a_large_number_keeps_its_digits(render):
    items = render({"podLabels": {"build": 20240307}, "podAnnotations": {"build": 20240307}})
    pod = items["Deployment", "spanwatch-trainer"]["spec"]["template"]["metadata"]
    assert pod["labels"]["build"] == pod["annotations"]["build"] == "20240307"


def test_the_operators_objects_fit_the_pods(render):
    items = render(OPERATORS)
    rules = yaml.safe_load((ROOT / "config/prometheus/rules.yml").read_text())
    assert items["PrometheusRule", "spanwatch"]["spec"] == rules
    monitor, scaler = (
        items["PodMonitor", "spanwatch"]["spec"],
        items["ScaledObject", "spanwatch-classifier"]["spec"],
    )
    for role in ("trainer", "classifier", "detector", "serve"):
        item = items["Deployment", f"spanwatch-{role}"]
        assert (
            monitor["selector"]["matchLabels"].items()
            <= item["spec"]["template"]["metadata"]["labels"].items()
        )
        ports = {port["name"]: str(port["containerPort"]) for port in container_of(item)["ports"]}
        assert ports[monitor["podMetricsEndpoints"][0]["port"]] == IMAGE_ENVIRONMENT["SPANWATCH_METRICS_PORT"]
    assert "replicas" not in items["Deployment", scaler["scaleTargetRef"]["name"]]["spec"]
    assert (scaler["minReplicaCount"], scaler["maxReplicaCount"]) == (2, 4)
    assert scaler["triggers"][0]["metadata"]["threshold"] == "2000000"


@pytest.mark.slow
def test_a_real_api_server_accepts_it_under_the_restricted_pod_standard(helm, render, tmp_path):
    with running_api_server(tmp_path) as api:
        for namespace in ("plain", "full", "by-helm"):
            labels = {"pod-security.kubernetes.io/enforce": "restricted"}
            api.request("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
        for namespace, values in (("plain", {}), ("full", EVERY_VALUE)):
            for (kind, name), item in render(values).items():
                api.create(namespace, item)
                if kind in ("Deployment", "Job"):  # The standard is enforced on pods alone.
                    pod = {"apiVersion": "v1", "kind": "Pod"} | item["spec"]["template"]
                    pod["metadata"]["name"] = name
                    api.create(namespace, pod)
        del pod["spec"]["securityContext"]
        with pytest.raises(SpanwatchError, match="violates PodSecurity"):
            api.create("by-helm", pod)
        for command, values in (
            ("install", {}),
            ("upgrade", EVERY_VALUE),
        ):  # Nothing would run the hook's job.
            arguments = (command, "labels", CHART, "-n", "by-helm", "--no-hooks")
            assert "STATUS: deployed" in helm(*arguments, values=values, kubeconfig=api.kubeconfig)


def test_the_pods_commands_settings_and_probes_make_a_working_deployment(
    render, kafka, redis_server, name, run, tmp_path
):
    """Only addresses and paths are changed: each container's port becomes a free one on loopback."""
    secrets = {"spanwatch-token": {"token": TOKEN}, "redis": {"url": redis_server.url}}
    values = {
        "settings": {"name": name, "kafka": kafka.address},
        "secrets": {"SPANWATCH_REDIS": {"name": "redis", "key": "url"}},
    }
    items = render(values)

    def pod(kind, role):
        item = items[kind, f"spanwatch-{role}"]
        container, env = container_of(item), dict(IMAGE_ENVIRONMENT)
        for variable in container["env"]:
            secret = variable.get("valueFrom", {}).get("secretKeyRef")
            env[variable["name"]] = secrets[secret["name"]][secret["key"]] if secret else variable["value"]
        folder, file = os.path.split(env["SPANWATCH_CONFIG"])
        (mount,) = (each["name"] for each in container["volumeMounts"] if each["mountPath"] == folder)
        (volume,) = (each for each in item["spec"]["template"]["spec"]["volumes"] if each["name"] == mount)
        env["SPANWATCH_CONFIG"] = str(tmp_path / f"{role}.toml")
        (tmp_path / f"{role}.toml").write_text(items["ConfigMap", volume["configMap"]["name"]]["data"][file])
        ports = {
            port["name"]: (str(port["containerPort"]), free_port()) for port in container.get("ports", [])
        }
        moved = {"0.0.0.0": "127.0.0.1"} | {inside: str(outside) for inside, outside in ports.values()}
        env = clean_environment({variable: moved.get(value, value) for variable, value in env.items()})
        process = Process(role, [*SPANWATCH, *container["args"]], tmp_path / role, env)
        process.probes = {
            key: f"http://127.0.0.1:{ports[probe['httpGet']['port']][1]}{probe['httpGet']['path']}"
            for key, probe in container.items()
            if key.endswith("Probe")
        }
        return process

    def wait_for(probe, processes):
        for process in processes:
            process.wait_until(lambda process=process: http_get(process.probes[probe]), probe, 240)

    with pod("Job", "topics") as job, ExitStack() as stack:
        assert job.wait() == 0, job.log
        roles = ("trainer", "classifier", "detector", "serve")
        *_, serve = pods = [stack.enter_context(pod("Deployment", role)) for role in roles]
        wait_for("startupProbe", pods)
        wait_for("livenessProbe", pods)
        assert http_get(serve.probes["readinessProbe"]) is None
        examples = "".join(json.dumps(record) + "\n" for record in orders(50))
        run("send", "training", "-", "--kafka", kafka.address, "--name", name, input=examples)
        wait_for("readinessProbe", pods)
        port, bearer = int(serve.env["SPANWATCH_PORT"]), {"Authorization": f"Bearer {TOKEN}"}
        assert request(port, "/v1/label", {"text": orders(1)[0]["text"]}, bearer).json["spans"]
        assert [process.stop() for process in pods] == [0] * 4
