"""The time, level, source and template of one line of each common format."""

# ruff: noqa: E501
import json
from datetime import UTC, datetime

import pytest

from spanwatch import LogParser

T = "2024-03-07T09:05:01"
WRITTEN_AT = datetime(2024, 3, 8, tzinfo=UTC).timestamp()

# fmt: off
CASES = {
    "plain": (f"{T}.250Z INFO [api] GET /cart served in 55 ms", f"{T}.250000Z", "INFO", "api", "GET <*> served in <*> ms"),
    "syslog": ("Mar  7 09:05:01 gate sshd[24]: Connection closed by 10.0.0.1", f"{T}Z", None, "sshd", "Connection closed by <*>"),
    "syslog, level": ("Mar  7 09:05:01 gate sshd[24]: error: no key", f"{T}Z", "ERROR", "sshd", "error: no key"),
    "syslog, no program": ("Mar  7 09:05:01 gate last message repeated 2 times", f"{T}Z", None, None, "last message repeated <*> times"),
    "rsyslog": ("2024-03-07T10:05:01+01:00 gate CRON[8]: job done", f"{T}Z", None, "CRON", "job done"),
    "rfc 3164": ("<11>Mar  7 09:05:01 gate app: disk full", f"{T}Z", "ERROR", "app", "disk full"),
    "rfc 5424": (f"<34>1 {T}Z gate su - - - no tty", f"{T}Z", "CRITICAL", "su", "no tty"),
    "nginx": ("2024/03/07 09:05:01 [error] 31#31: *7 upstream closed", f"{T}Z", "ERROR", None, "upstream closed"),
    "apache": ("[Thu Mar 07 09:05:01.5 2024] [core:error] [pid 3] no such file", f"{T}.500000Z", "ERROR", None, "no such file"),
    "access": ('10.0.0.1 - - [07/Mar/2024:10:05:01 +0100] "GET /a HTTP/1.1" 200 23', f"{T}Z", None, None, '"GET <*>" <*> <*>'),
    "postgres": ("2024-03-07 09:05:01 UTC [812] LOG:  duration: 1.5 ms", f"{T}Z", "LOG", None, "duration: <*> ms"),
    "klog": ("E0307 09:05:01.000000      12 pods.go:96] sync failed", f"{T}Z", "ERROR", "pods.go", "sync failed"),
    "klog in syslog": ("Mar  7 09:05:01 n1 kubelet[7]: W0307 09:05:01.1 7 a.go:1] slow", f"{T}Z", "WARN", "a.go", "slow"),
    "kubernetes": (f"{T}Z stderr F 2024-03-07 09:05:00,1 ERROR app.db: gone", f"{T}Z", "ERROR", "app.db", "gone"),
    "fluent bit": (f'{{"log":"up","stream":"stderr","time":"{T}Z","kubernetes":{{"container_name":"api"}}}}', f"{T}Z", None, "api", "up"),
    "access log in docker": ('{"log":"10.0.0.1 - - [07/Mar/2024:09:05:01 +0000] \\"GET /a HTTP/1.1\\" 200 5\\n","stream":"stdout"}', f"{T}Z", None, "stdout", '"GET <*>" <*> <*>'),
    "go": ("2024/03/07 09:05:01 connect failed: refused", f"{T}Z", None, None, "connect failed: refused"),
    "zap": (f"{T}Z\tINFO\tjobs.run\tapp/main.go:42\tfinished", f"{T}Z", "INFO", "jobs.run", "finished"),
    "python": ("2024-03-07 09:05:01,000 - shop.views - WARNING - over quota", f"{T}Z", "WARNING", "shop.views", "over quota"),
    "python, default": ("WARNING:root:cache miss", None, "WARNING", "root", "cache miss"),
    "loguru": ("2024-03-07 09:05:01.000 | ERROR    | app.jobs:run:88 - job 5 failed", f"{T}Z", "ERROR", "app.jobs", "job <*> failed"),
    "celery": ("[2024-03-07 09:05:01,000: ERROR/ForkPoolWorker-2] task lost", f"{T}Z", "ERROR", None, "task lost"),
    "spring": (f"{T}Z  INFO 47 --- [   main] o.s.b.Tomcat  : started", f"{T}Z", "INFO", "o.s.b.Tomcat", "started"),
    "logback, no date": ("09:05:01.123 [exec-3] DEBUG com.acme.Orders - loaded", None, "DEBUG", "com.acme.Orders", "loaded"),
    "spark": ("24/03/07 09:05:01 INFO Executor: done", f"{T}Z", "INFO", None, "Executor: done"),
    "redis": ("1:M 07 Mar 2024 09:05:01.000 # no memory", f"{T}Z", "WARNING", None, "no memory"),
    "rust": (f"[{T}Z ERROR my_crate] it broke", f"{T}Z", "ERROR", "my_crate", "it broke"),
    "android": ("03-07 09:05:01.000  17  23 W Power: lock held", f"{T}Z", "WARN", "Power", "lock held"),
    "pipes": ("20240307-9:05:01:0|Steps|12|flushed", f"{T}Z", None, "Steps", "flushed"),
    "table": ("7 node-1 fan speed 1709802301 1 too slow", f"{T}Z", None, None, "<*> too slow"),
    "logfmt": (f'time="{T}Z" level=warning component=db msg="retry 7" err="i/o timeout"', f"{T}Z", "WARNING", "db", "retry <*>"),
    "json": ('{"level":"error","ts":1709802301.5,"logger":"db","msg":"query 7 on \\"a\\" failed"}', f"{T}.500000Z", "ERROR", "db", 'query <*> on "a" failed'),
    "pino": ('{"level":50,"time":1709802301000,"msg":"boom\\n at x"}', f"{T}Z", "ERROR", None, "boom"),
    "docker": (json.dumps({"log": "09:05:01 WARN [api] slow\n", "time": f"{T}Z"}), f"{T}Z", "WARN", "api", "slow"),
    "docker, json": (json.dumps({"log": '{"level":"error","logger":"db","msg":"query 7 failed"}\n', "time": f"{T}Z"}), f"{T}Z", "ERROR", "db", "query <*> failed"),
    "docker, logfmt": (json.dumps({"log": 'msg="query 7 failed" level=error app=db\n', "time": f"{T}Z"}), f"{T}Z", "ERROR", "db", "query <*> failed"),
    "docker, access": (json.dumps({"log": '10.0.0.1 - - [07/Mar/2024:10:05:01 +0100] "GET /a HTTP/1.1" 200 23 "-" "Lynx"\n'}), f"{T}Z", None, None, '"GET <*>" <*> <*>'),
    "access, virtual host": ('example.com:443 10.0.0.1 - - [07/Mar/2024:10:05:01 +0100] "GET /a HTTP/1.1" 200 23', f"{T}Z", None, None, '"GET <*>" <*> <*>'),
    "gin": ('[GIN] 2024/03/07 - 09:05:01 | 200 | 3ms | 10.0.0.1 | GET "/a"', f"{T}Z", None, None, 'GET "<*>"'),
    "date and clock in brackets": ("[2024-03-07][09:05:01] ERROR it broke", f"{T}Z", "ERROR", None, "it broke"),
    "date and clock in columns": ("2024-03-07\t09:05:01\tERROR\tit broke", f"{T}Z", "ERROR", None, "it broke"),
    "json, no message": ('{"status": 200, "who": "bob"}', None, None, None, '{"status": <*>, "who": "<*>"}'),
    "colors": (f"\x1b[2m{T}Z\x1b[0m \x1b[31mERROR\x1b[0m db: gone", f"{T}Z", "ERROR", "db", "gone"),
    "prose with a time": ("Job started at 2024-03-07 09:05:01 today", None, None, None, "Job started at <*> today"),
    "prose with a colon": (f"{T}Z ERROR Timeout: 5 tries", f"{T}Z", "ERROR", None, "Timeout: <*> tries"),
    "prose with a level": (f"{T}Z Error connecting to db", f"{T}Z", None, None, "Error connecting to db"),
    "number first": (f"{T}Z INFO 5 users left", f"{T}Z", "INFO", None, "<*> users left"),
    "chinese": (f"{T}Z INFO 登录成功，耗时35ms", f"{T}Z", "INFO", None, "登录成功，耗时<*>"),
}
# fmt: on


def parse(line):
    parser = LogParser()
    parser.start_log(written_at=WRITTEN_AT)
    [record] = parser.parse([line])
    return record


def values(line):
    return [(span["label"], span["text"]) for span in parse(line)["spans"]]


@pytest.mark.parametrize("name", CASES)
def test_the_parts_of_a_line(name):
    line, *expected = CASES[name]
    record = parse(line)
    assert [record.get(key) for key in ("time", "level", "stream", "template")] == expected
    assert record["text"] == line


def test_slots_are_named_by_their_key_their_type_or_a_neighboring_noun():
    assert values("sent 3 rows of order 77 to 10.0.0.1:80 and 10.0.0.2 in 5 ms, tries=2, 9% lost") == [
        *(("rows", "3"), ("order", "77"), ("ip", "10.0.0.1"), ("port", "80"), ("ip_2", "10.0.0.2")),
        *(("duration", "5"), ("tries", "2"), ("percent", "9")),
    ]


def test_the_values_of_a_header_and_the_fields_of_json_are_spans():
    assert values(CASES["syslog"][0]) == [("host", "gate"), ("pid", "24"), ("ip", "10.0.0.1")]
    assert values(CASES["access"][0]) == [
        ("ip", "10.0.0.1"),
        ("path", "/a"),
        ("status", "200"),
        ("bytes", "23"),
    ]
    line = '{"user": {"name": "Ann Lee", "id": 4}, "msg": "paid", "ok": true}'
    assert values(line) == [("user.name", "Ann Lee"), ("user.id", "4"), ("ok", "true")]
    assert values(json.dumps({"log": line + "\n"})) == values(line)
