"""topics, send, tail, model and check, and how workers fail at the start."""

import gzip
import json

import pytest
from confluent_kafka.admin import ConfigResource

from dev.kafka_server import KafkaServer
from spanwatch.labeling import Model
from spanwatch_services.local.processes import free_port
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.settings.groups.topics import TOPIC_ROLES
from tests.services.examples import orders, teach
from tests.system.topics import Topics


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_topics_creates_what_is_missing_and_training_never_expires(run, deployment, kafka, name):
    topics = Topics(kafka.address, name)
    topics.create("test", 3)
    shown = run("topics", "--partitions", 2, "--events-topic", f"{name}.alerts", env=deployment).stdout
    assert shown.count("created") == len(TOPIC_ROLES) - 1
    assert [len(topics.partitions(role)) for role in ("test", "labeled", "training", "alerts")] == [
        3,
        2,
        1,
        1,
    ]
    [config] = topics.admin.describe_configs([ConfigResource("topic", topics["training"])]).values()
    assert config.result()["retention.ms"].value == "-1"


def test_a_property_for_consumers_draws_no_warning_from_a_producer(site):
    flags = ["-X", "session.timeout.ms=6000", "--log-level", "debug"]
    notes = site.run("send", "test", "-", *flags, input="hello\n").stderr
    assert "sent 1 record" in notes
    assert "CONFWARN" not in notes


def test_send_reads_other_formats_and_writes_the_fields_that_the_settings_name(site, tmp_path):
    (tmp_path / "a.conll.gz").write_bytes(gzip.compress(b"to O\nOslo B-city\n"))
    site.run("send", site.topics["training"], tmp_path / "a.conll.gz")
    [record] = site.topics.records("training")
    assert (record["text"], record["spans"]) == ("to Oslo", [{"start": 3, "end": 7, "label": "city"}])

    (tmp_path / "b.csv").write_text("id;Body\r\n1;hello\r\n")
    site.env["SPANWATCH_TEXT_FIELD"] = "message"
    site.run("send", "test", tmp_path / "b.csv", "--text-field", "body")
    assert site.topics.records("test")[0]["message"] == "hello"

    site.topics.create("documents")
    site.run("send", "documents", "-", "--now", input="app is down\n")
    assert site.topics.records("documents")[0]["time"] > "2025"


@pytest.mark.parametrize(
    "bad", ["{", json.dumps({"text": "a" * 1_100_000, "spans": []})], ids=["json", "size"]
)
def test_send_sends_nothing_from_a_file_with_a_bad_line_unless_told_to_skip_it(site, tmp_path, bad):
    path = tmp_path / "a.jsonl"
    path.write_text(f"{lines(orders(3))}{bad}\n")
    assert "a.jsonl, line 4" in site.refusal("send", "training", path)
    assert site.topics.messages("training") == []
    assert "sent 3 records" in site.run("send", "training", path, "--skip-bad").stderr


def test_a_topic_with_two_roles_is_sent_records_of_the_one_that_is_named(site):
    site.env["SPANWATCH_DOCUMENTS_TOPIC"] = site.topics["test"]
    site.run("send", "documents", "-", "--now", input="app is down\n")
    assert "time" in site.topics.records("test")[0]


def test_lines_pass_through_any_other_topic_unchanged(site):
    site.topics.create("other")
    site.run("send", site.topics["other"], "-", input=lines(orders(5)))
    assert site.run("tail", site.topics["other"], "--no-follow").stdout == lines(orders(5))
    assert site.run("tail", site.topics["other"], "-n", 2).stdout == lines(orders(2))
    assert site.run("tail", site.topics["other"], "--no-follow", "--from", "latest").stdout == ""


def test_an_imported_model_is_served_trained_further_and_exported(site, orders_model, tmp_path):
    done = site.run("model", "show")
    assert (json.loads(done.stdout)["records"], "holds no model" in done.stderr) == (0, True)
    assert "holds no model" in site.refusal("model", "export", tmp_path / "out")
    site.start("trainer")
    site.teach(orders(10, seed=1))
    assert "use --force" in site.refusal("model", "import", orders_model)
    site.run("model", "import", orders_model, "--force")
    site.published(200)
    site.teach(orders(10, seed=2), total=210)
    site.run("model", "export", tmp_path / "out")
    expected = teach(Model.load(orders_model), orders(10, seed=2))
    assert Model.load(tmp_path / "out").counts_digest() == expected.counts_digest()
    shown = json.loads(site.run("model", "show").stdout)
    assert (shown["records"], shown["labels"]) == (210, expected.summary()["labels"])
    assert json.loads(site.run("model", "show", tmp_path / "out").stdout) == shown
    assert "it was imported" in site.refusal("model", "rebuild")
    site.run("model", "pin")
    for command in (["show"], ["export", tmp_path / "out"]):
        assert "classifiers stay on" in site.run("model", *command).stderr


def test_a_file_in_any_format_can_be_retracted(site, tmp_path):
    (bad := tmp_path / "bad.txt").write_text("ship to [Oslo](person)\n[two](person) lamps\n")
    site.start("trainer")
    site.teach(orders(10))
    digest = site.model().counts_digest()
    site.run("send", "training", bad)
    site.published(12)
    site.run("send", "training", bad, "--retract")
    site.published(10)
    assert site.model().counts_digest() == digest
    undoing = lines([orders(1)[0] | {"retract": True}])
    assert "can't undo" in site.run("send", "training", "-", "--retract", input=undoing, check=False).stderr
    assert "--retract is for" in site.refusal("send", "test", bad, "--retract")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trainer", "--kafka", "127.0.0.1:{port}"], "can't reach Kafka at 127.0.0.1:{port}"),
        (["classifier", "--redis", "redis://127.0.0.1:{port}"], "can't reach Redis at 127.0.0.1:{port}"),
        (["classifier", "--labeled-topic", "misspelled"], "misspelled does not exist; create it with"),
        (["classifier", "--model", __file__], "model"),
        (["classifier", "--model", "absent.model"], "can't read the model absent.model"),
        (["trainer", "--metrics-port", "{taken}"], "choose another --metrics-port"),
        (["tail", "misspelled"], "misspelled does not exist"),
        (["topics", "-X", "no.such=1"], "no.such"),
        (["model", "list", "--redis", "redis://u:pass/word@127.0.0.1:{port}"], "percent-encode"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_do(site, redis_server, arguments, message):
    ports = {"port": free_port(), "taken": redis_server.port}
    done = site.run(*(part.format(**ports) for part in arguments), "--connect-timeout", 2, check=False)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert message.format(**ports) in line


def test_a_worker_that_is_still_compiling_stops_at_once(site, tmp_path):
    site.env["NUMBA_CACHE_DIR"] = str(tmp_path / "empty")
    trainer = site.start("trainer")
    trainer.wait_until(lambda: trainer.get("/livez"), "its metrics port")
    assert trainer.stop() == 0
    assert "trainer started" not in trainer.log


def test_check_names_each_problem_and_changes_nothing(site, tmp_path):
    config = ["maxmemory 100mb", "maxmemory-policy allkeys-lru"]
    with RedisServer(tmp_path / "redis", config) as redis:
        done = site.run("check", "--redis", redis.url, check=False)
        problems = "\n".join(line for line in done.stdout.splitlines() if line.startswith("problem"))
        assert done.returncode == 1
        for expected in ("documents does not exist", "evicts keys", "doesn't persist"):
            assert expected in problems
        assert site.topics.partitions("documents") == []

        redis.config = ["appendonly yes"]
        redis.restart()
        assert "transactions work" in site.run("check", "trainer", "classifier", "--redis", redis.url).stdout
        assert not any(path.stat().st_size for path in redis.directory.glob("appendonlydir/*incr*"))


def test_check_notices_a_broker_without_transactions(run, name, tmp_path, orders_model):
    with KafkaServer(tmp_path, {"transaction.state.log.replication.factor": 3}) as kafka:
        Topics(kafka.address, name).create_all()
        options = ["--kafka", kafka.address, "--name", name, "--model", orders_model, "--connect-timeout", 3]
        assert "--delivery at-least-once" in run("check", "classifier", *options, check=False).stdout
        run("check", "classifier", *options, "--delivery", "at-least-once")
