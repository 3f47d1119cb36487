"""TLS, passwords and the least rights that docs/operations/runbook.md lists, on real servers."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from confluent_kafka.admin import AclBinding

from dev.kafka_server import KafkaServer
from dev.programs import OPENSSL
from spanwatch_services.local.processes import free_port
from spanwatch_services.local.redis_server import RedisServer
from tests.services.examples import orders, unlabeled
from tests.system.deployment import Deployment, uses
from tests.system.topics import Topics

ROOT = Path(__file__).parents[2]
PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem -subj /CN=test"
    command = [OPENSSL.require(), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    return folder


@pytest.fixture(scope="module")
def broker(tmp_path_factory, tls):
    modules = "org.apache.kafka.common.security"
    listener = "listener.name.sasl_ssl"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tls / "both.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        f"{listener}.scram-sha-512.sasl.jaas.config": (f"{modules}.scram.ScramLoginModule required;"),
        f"{listener}.oauthbearer.sasl.jaas.config": (
            f'{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # The test itself, on the plaintext listener.
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=worker,password={PASSWORD}]"]
    directory = tmp_path_factory.mktemp("kafka")
    with KafkaServer(directory, properties, listeners=["SASL_SSL"], format_arguments=user) as server:
        yield server


@pytest.fixture
def site(broker, tls, tmp_path, name, run, start_worker):
    """A deployment whose Redis users have exactly the rules that the manual gives."""
    manual = (ROOT / "docs/operations/runbook.md").read_text()
    rules = re.findall(r"^user (?:trainer|classifier) .*", manual, re.MULTILINE)
    users = [rule.replace("PASSWORD", PASSWORD).replace("spanwatch:", f"{name}:") for rule in rules]
    port = free_port()
    files = [f"tls-cert-file {tls}/cert.pem", f"tls-key-file {tls}/key.pem", "tls-auth-clients no"]
    with RedisServer(tmp_path / "redis", [f"tls-port {port}", "appendonly yes", *files, *users]) as redis:
        site = Deployment(Topics(broker.address, name).create_all(), redis.url, run, start_worker)
        site.redis_as = f"rediss://{{}}:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={tls}/cert.pem".format
        site.env |= {
            "SPANWATCH_KAFKA": broker.addresses["SASL_SSL"],
            "SPANWATCH_REDIS": site.redis_as("trainer"),
            "SPANWATCH_LIBRDKAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "SPANWATCH_LIBRDKAFKA_SSL_CA_LOCATION": str(tls / "cert.pem"),
            "SPANWATCH_LIBRDKAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
            "SPANWATCH_LIBRDKAFKA_SASL_USERNAME": "worker",
            "SPANWATCH_LIBRDKAFKA_SASL_PASSWORD": PASSWORD,
        }
        yield site


def grant(site, *rights):
    """Each right is a kind of resource, the end of its name, and an operation."""
    bindings = [
        AclBinding(kind, f"{site.topics.name}.{suffix}", "prefixed", "User:worker", "*", operation, "allow")
        for kind, suffix, operation in map(str.split, set(rights))
    ]
    for answer in site.topics.admin.create_acls(bindings).values():
        answer.result()


TRAINER = [
    "topic training read",
    "topic dead-letters write",
    "group trainer read",
    "transactional_id trainer write",
]
CLASSIFIER = [
    "topic test read",
    "topic labeled write",
    "topic dead-letters write",
    "group classifier read",
    "transactional_id classifier write",
]


def test_scram_over_tls_and_a_classifier_that_can_only_read_redis(site):
    site.topics.create("offsets", config={"cleanup.policy": "compact"})
    grant(site, *TRAINER, *CLASSIFIER, "topic offsets read", "topic offsets write", "group commands read")
    site.run("check", "trainer")
    site.run("check", "classifier", "--redis", site.redis_as("classifier"))
    trainer = site.start("trainer", "--log-level", "debug")
    classifier = site.start("classifier", "--redis", site.redis_as("classifier"), "--log-level", "debug")
    site.teach(orders(20))
    uses(classifier, site.teach(orders(20, seed=1), total=40))
    assert len(site.label(unlabeled(orders(5)))) == 5
    for worker in (trainer, classifier):
        assert worker.metric("spanwatch_recoveries_total") == 0
        assert "metrics at http://127.0.0.1:" in worker.log
        assert "refused" not in worker.log
        assert PASSWORD not in worker.log + worker.get("/metrics")


def test_without_the_offsets_topic_a_group_that_may_have_expired_stops_and_asks(site, orders_model):
    grant(site, *CLASSIFIER)
    site.topics.send("labeled", [{"id": "of an earlier life"}])
    site.topics.send("test", unlabeled(orders(5)))
    assert "--offset-reset" in site.refusal("classifier", "--model", orders_model)
    site.start("classifier", "--model", orders_model, "--offset-reset", "earliest")
    assert len(site.topics.records("labeled", 6)) == 6


def test_without_the_group_of_commands_a_trainer_and_a_pin_warn_and_work(site):
    grant(site, *TRAINER)
    trainer = site.start("trainer")
    entry = site.teach(orders(5))
    assert "a failover of Redis could undo it" in site.run("model", "pin").stderr
    assert site.snapshots.catalog().pinned == entry.id
    assert "Redis can lose a `model` command" in trainer.log


def test_an_oauth_callback_is_named_in_the_settings(site, orders_model):
    grant(site, *CLASSIFIER)
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    site.env |= {"SPANWATCH_LIBRDKAFKA_SASL_MECHANISM": "OAUTHBEARER", "PYTHONPATH": path}
    del site.env["SPANWATCH_LIBRDKAFKA_SASL_PASSWORD"]
    assert "check PYTHONPATH" in site.refusal("topics", "--oauth-callback", "tests.system.oauth:absent")
    site.start("classifier", "--model", orders_model, "--oauth-callback", "tests.system.oauth:token")
    assert len(site.label(unlabeled(orders(5)))) == 5


def test_wrong_passwords_are_named_but_not_shown(site):
    site.env["SPANWATCH_REDIS"] = site.redis_as("trainer").replace(PASSWORD, "wrong-horse")
    site.env["SPANWATCH_LIBRDKAFKA_SASL_PASSWORD"] = "wrong-horse"
    done = site.run("check", "--connect-timeout", 3, "--log-level", "debug", check=False)
    kafka, redis = done.stdout.splitlines()
    assert "Authentication failed" in kafka
    assert "check the user in --redis" in redis
    assert "horse" not in done.stdout + done.stderr


def test_missing_rights_are_named_by_check_and_stop_a_worker(site):
    grant(
        site, "topic training read", "topic test describe", "topic labeled write", "topic dead-letters write"
    )
    site.env["SPANWATCH_CONNECT_TIMEOUT"] = "4"
    read_only = ["--redis", site.redis_as("classifier")]
    report = site.run("check", "trainer", "classifier", *read_only, check=False).stdout
    problems = "\n".join(line for line in report.splitlines() if line.startswith("problem"))
    assert f"lacks READ on the topic {site.topics['test']}" in problems
    for expected in ("GROUP_AUTHORIZATION_FAILED", "TRANSACTIONAL_ID_AUTHORIZATION_FAILED", "no permissions"):
        assert expected in problems
    assert "GROUP_AUTHORIZATION_FAILED" in site.refusal("trainer")
