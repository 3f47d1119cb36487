"""`spanwatch demo`, as a process."""

import json
import re
import signal
import subprocess
from itertools import islice

import pytest
import redis
from confluent_kafka.admin import AdminClient

from spanwatch_services.demo.orders import LATE_LABEL, order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.local.processes import Process
from spanwatch_services.local.workers import SPANWATCH, clean_environment
from tests.terminal import run_on_terminal


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def files(tmp_path):
    train = write(tmp_path / "train.jsonl", islice(order_messages(1), 300))
    return ["--train", train, "--test", write(tmp_path / "test.jsonl", islice(order_messages(2), 200))]


def processes():
    """The parent of each process that is alive."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    return {
        int(pid): int(parent) for pid, parent, state in map(str.split, table.splitlines()) if state[0] != "Z"
    }


def test_generated_orders_are_seeded_and_hold_the_late_label_only_when_asked():
    def labels(coupons):
        return {
            span["label"] for record in islice(order_messages(5, coupons), 500) for span in record["spans"]
        }

    assert list(islice(order_messages(5), 50)) == list(islice(order_messages(5), 50))
    assert labels(True) - labels(False) == {LATE_LABEL}


def test_on_a_narrow_terminal_it_shows_each_job_and_sums_them_up():
    done = run_on_terminal([*SPANWATCH, "demo", "--seconds", "0"], env={"COLUMNS": "80"})
    assert done.returncode == 0, done.stderr
    assert "\x1b[1;38;5;" in done.stdout
    output = re.sub(r"\x1b\[[\d;?]*\w", "", done.stdout)
    assert max(map(len, output.splitlines())) <= 80
    expected = [
        "GET [/",
        "ip = 203.0.113.9",
        "checksum mismatch in block <*>",
        "[WINTER30](coupon)",
        "Please write to <email> or call <phone>",
        "chat: 0 documents",
        COMPLAINTS[0].phrase,
        "What you saw",
    ]
    assert [text for text in expected if text not in output] == []
    assert float(re.search(r"1,000 examples +F1 +([\d.]+)", output)[1]) > 95
    assert output.count("2 pages for 2 planted incidents") == 2


def test_on_real_servers_it_scores_as_the_file_commands_do_and_removes_its_data(
    run, kafka, redis_server, files, tmp_path
):
    documents = support_messages(0, 36_000, 1000) + support_messages(
        36_000, 3600, 120, complaint=COMPLAINTS[2]
    )
    archive = ["--documents", write(tmp_path / "documents.jsonl", reversed(documents)), "--frame", "1h"]
    servers = ["--kafka", kafka.address, "--redis", redis_server.url]
    output = run("demo", "--seconds", 0, *files, *archive, *servers).stdout

    run("train", files[1], "--out", tmp_path / "model")
    expected = json.loads(run("evaluate", tmp_path / "model", files[3]).stdout)
    assert f"F1 {100 * expected['f1']:.1f} on 200 test records" in output
    assert COMPLAINTS[2].phrase in output
    assert not redis.from_url(redis_server.url).keys("spanwatch-demo-*")
    topics = AdminClient({"bootstrap.servers": kafka.address}).list_topics(timeout=20).topics
    assert not [topic for topic in topics if topic.startswith("spanwatch-demo-")]


def test_it_never_teaches_a_deployment_that_has_data(run, deployment, files):
    run("topics", env=deployment)
    run("send", "training", files[1], env=deployment)
    done = run("demo", env=deployment, check=False)
    assert done.returncode == 1
    assert "already holds data" in done.stderr
    assert len(run("tail", "training", "--no-follow", env=deployment).stdout.splitlines()) == 300


def test_a_record_that_the_trainer_refuses_is_named(run, files):
    crossing = [{"start": 0, "end": 3, "label": "x"}, {"start": 2, "end": 5, "label": "y"}]
    write(files[1], [{"text": "a b c", "spans": []}, {"text": "a b c", "spans": crossing}])
    done = run("demo", "--seconds", 0, *files, check=False)
    assert done.returncode == 1
    assert "refused training record 2" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_running_and_no_file(tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    env = clean_environment({"TMPDIR": str(scratch)})
    with Process("the demo", [*SPANWATCH, "demo"], tmp_path / "log", env) as demo:

        def children():
            return {pid for pid, parent in processes().items() if parent == demo.pid}

        demo.wait_until(lambda: len(children()) == 8, "Redis and seven workers", 240)
        started = children()
        demo.signal(number)
        assert demo.wait() == 130
        assert "Traceback" not in demo.log
    assert not started & processes().keys()
    assert not list(scratch.iterdir())
