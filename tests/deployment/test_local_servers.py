"""The launchers that other tests stand on."""

import os
import subprocess
import sys

import pytest
import redis
from confluent_kafka.admin import AdminClient

from dev import ROOT
from dev.installer import ensure
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.processes import Process, free_port, port_is_free, wait_until
from spanwatch_services.local.programs import Program
from spanwatch_services.local.redis_server import RedisServer


def test_redis_comes_back_from_a_kill_with_its_data(tmp_path):
    with RedisServer(tmp_path / "with space", ["appendonly yes", "appendfsync always"]) as server:
        redis.from_url(server.url).set("key", "value")
        server.kill()
        server.start()
        assert redis.from_url(server.url).get("key") == b"value"
    assert port_is_free(server.port)


def test_a_server_that_cannot_start_shows_its_log(tmp_path):
    with pytest.raises(SpanwatchError, match=r"(?s)has stopped.*no-such-option"):
        RedisServer(tmp_path, ["no-such-option 1"]).start()


def test_make_servers_serves_and_leaves_nothing_behind(tmp_path):
    ports = free_port(), free_port()
    command = [sys.executable, "-m", "dev.servers", "--kafka-port", ports[0], "--redis-port", ports[1]]
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(scratch)}
    with Process("servers", command, tmp_path / "log", env) as servers:
        servers.wait_until(lambda: "Ctrl-C" in servers.log, "the servers")
        assert AdminClient({"bootstrap.servers": f"127.0.0.1:{ports[0]}"}).list_topics(timeout=20).brokers
        assert redis.Redis("127.0.0.1", ports[1]).ping()
        second = subprocess.run(servers.command, env=env, capture_output=True, text=True)
        assert f"port {ports[0]} is taken" in second.stderr
        assert servers.stop() == 0
    wait_until(lambda: all(map(port_is_free, ports)), "the ports to be free")
    assert not list(scratch.iterdir())


@pytest.fixture
def only_program(tmp_path, monkeypatch):
    """Leaves nothing on the search path but a package manager that "installs" a program called tool."""

    def make(name, user_id):
        (tmp_path / name).write_text(
            f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\n/bin/cp "$0" {tmp_path}/tool\n'
        )
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(os, "geteuid", lambda: user_id)

    return make


TOOL = Program(("tool",), apt="tool-deb", brew="tool-formula", conda="tool-conda")


@pytest.mark.parametrize(
    ("manager", "user_id", "package"),
    [("apt-get", 0, "tool-deb"), ("brew", 1000, "tool-formula"), ("micromamba", 1000, "tool-conda")],
)
def test_a_missing_program_is_announced_and_installed(
    only_program, tmp_path, capsys, manager, user_id, package
):
    only_program(manager, user_id)
    assert ensure(TOOL) == str(tmp_path / "tool")
    assert package in (tmp_path / "calls").read_text()
    assert package in capsys.readouterr().err


def test_without_the_rights_the_one_command_is_printed(only_program, tmp_path):
    only_program("apt-get", 1000)
    with pytest.raises(SpanwatchError, match="run `sudo apt-get install tool-deb`"):
        ensure(TOOL)
    assert not (tmp_path / "calls").exists()


def test_the_demo_installs_nothing(only_program, run, tmp_path):
    only_program("apt-get", 0)
    done = run("demo", env={"XDG_CACHE_HOME": str(tmp_path)}, check=False)
    assert "run `sudo apt-get install redis-tools`" in done.stderr
    assert not (tmp_path / "calls").exists()
