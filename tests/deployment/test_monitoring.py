"""The dashboards and the rules, on a real Prometheus and Alertmanager that watch real workers."""

import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from confluent_kafka import Producer

from dev.dashboards import FOLDER, dashboards
from dev.monitoring import CONFIG, Alertmanager, Prometheus
from dev.programs import PROMTOOL
from spanwatch_services.demo.support import COMPLAINTS, Complaint, support_messages
from spanwatch_services.local.processes import Process, wait_until
from spanwatch_services.local.workers import SPANWATCH, Worker, clean_environment

RULES = CONFIG / "prometheus" / "rules.yml"
RULE_TESTS = Path(__file__).with_name("rules_test.yml")
FRAME = 5
LIVE = COMPLAINTS[0]
REPLAYED = Complaint("basket empties itself", "(my|the) PHRASE( with the {product}| on {date})", ("app",))


def test_the_dashboard_files_are_those_of_their_source():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == dashboards(), "run `make dashboards`"


def test_the_rules_fire_when_they_should():
    for arguments in (
        ["check", "config", CONFIG / "prometheus" / "prometheus.yml"],
        ["test", "rules", RULE_TESTS],
    ):
        done = subprocess.run([PROMTOOL.require(), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    rules = {
        rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    }
    assert rules == set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text()))


class Webhook(HTTPServer):
    def __init__(self):
        self.received = received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def watched(kafka, redis_server, run, tmp_path_factory):
    """Workers that replay a history with one complaint, and then get the demo's live traffic with another."""
    folder = tmp_path_factory.mktemp("monitoring")
    settings = {"NAME": "monitored", "KAFKA": kafka.address, "REDIS": redis_server.url, "FRAME": f"{FRAME}s"}
    env = {f"SPANWATCH_{key}": value for key, value in (settings | {"GRACE": "2s"}).items()}
    run("topics", env=env)
    past, producer = (
        (int(time.time()) - 3600) // FRAME * FRAME,
        Producer({"bootstrap.servers": kafka.address}),
    )
    for frame in range(24):
        for message in support_messages(
            past + frame * FRAME, FRAME, 300, complaint=REPLAYED if frame == 20 else None
        ):
            producer.produce("monitored.documents", json.dumps(message))
    producer.flush()
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(role, [], folder, env))
            for role in ("trainer", "classifier", "detector")
        ]
        webhook = stack.enter_context(Webhook())
        alertmanager = stack.enter_context(Alertmanager(folder, f"http://127.0.0.1:{webhook.server_port}/"))
        prometheus = stack.enter_context(Prometheus(folder, [w.metrics_port for w in workers], alertmanager))
        workers[0].wait_ready()
        detector = workers[2].wait_ready()
        stack.enter_context(
            Process("traffic", [*SPANWATCH, "demo", "--feed"], folder / "log", clean_environment(env))
        )
        detector.wait_until(lambda: webhook.received, "a notification")
        yield SimpleNamespace(prometheus=prometheus, webhook=webhook, detector=detector, env=env)


def panel_queries():
    for name, text in dashboards().items():
        for panel in json.loads(text)["panels"]:
            for target in panel["targets"]:
                yield pytest.param(target["expr"], id=f"{name} {panel['title']} {target['refId']}")


@pytest.mark.parametrize("expression", list(panel_queries()))
def test_a_panel_has_data(watched, expression):
    for variable, value in {"$job": "spanwatch", "$__rate_interval": "1m", "$__range": "30m"}.items():
        expression = expression.replace(variable, value)
    assert wait_until(lambda: watched.prometheus.query(expression), expression, timeout=15)


def test_every_metric_in_a_rule_exists(watched):
    for metric in set(re.findall(r"spanwatch_\w+", RULES.read_text())):
        assert wait_until(lambda metric=metric: watched.prometheus.query(metric), metric, timeout=15)


def test_a_live_story_is_sent_once_even_if_the_detector_vanishes_and_history_never(watched, run):
    prometheus = watched.prometheus
    watched.detector.freeze()
    wait_until(lambda: prometheus.query("up == 0"), "a failed scrape")
    time.sleep(2)
    watched.detector.thaw()
    wait_until(lambda: not prometheus.query("up == 0"), "a good scrape")
    time.sleep(3)  # A repeat would have been sent by now.

    sent = [alert for notification in watched.webhook.received for alert in notification["alerts"]]
    assert len(sent) == len(watched.webhook.received) == len({alert["labels"]["story"] for alert in sent})
    live = next(alert for alert in sent if LIVE.phrase in alert["labels"]["phrase"])
    assert set(re.findall(r"\w+", live["labels"]["streams"])) == set(LIVE.streams)
    assert LIVE.phrase in live["annotations"]["summary"]
    assert REPLAYED.phrase in run("tail", "events", "--no-follow", env=watched.env).stdout
    assert REPLAYED.phrase not in json.dumps(sent)
