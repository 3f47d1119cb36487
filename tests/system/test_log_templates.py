"""Classifiers that learn log templates together, through a real Redis."""

import json
import random
import threading
from itertools import product

import pytest

from spanwatch import LogParser
from spanwatch_services.classifier.log_service import LogClassifier
from spanwatch_services.errors import RedisOutage
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.model_store import template_store
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.template_store import TemplateStore, live_parser
from spanwatch_services.settings.settings import Settings
from tests.services.fake_kafka import FakeCluster

NAMES = ["ann", "bob", "eve", "joe", "kim", "max", "sue", "tom"]
WORDS = ["".join(letters) for letters in product("bcfhjk", "aeiou", "lmprtz")]


@pytest.fixture
def settings(redis_server, name):
    return Settings(name=name, redis=redis_server.url, logs=True)


def lines(count, seed=0):
    dice = random.Random(seed)
    forms = ["mail for {} was queued", "the {} cache is warm", "link to {}1 is up", "job 7 of {} failed"]
    return [f"2024-03-07 09:05:01 INFO {dice.choice(forms).format(dice.choice(NAMES))}" for _ in range(count)]


def id_of(parser, line):
    return parser.parse([line])[0]["template_id"]


def known(parser):
    parser.synchronize()
    return {(each.id, each.template) for each in parser.templates()}


def test_parsers_that_take_turns_give_the_ids_of_one_parser(settings):
    parsers, alone, dice = [live_parser(settings) for _ in range(3)], LogParser(), random.Random(1)
    for line in lines(150):
        assert id_of(dice.choice(parsers), line) == id_of(alone, line)
    assert known(live_parser(settings)) == known(alone)


def test_the_loser_of_a_race_takes_the_winners_template(settings):
    rival, store = live_parser(settings), TemplateStore(Storage(settings))
    parser, push, won = LogParser(shared=store), store.push, []

    def push_after_rival(miner):
        won.append(id_of(rival, "link to eth0 is up"))
        return push(miner)

    store.push = push_after_rival
    assert id_of(parser, "link to eth1 is up") == won[0]
    assert known(parser) == known(rival) == {(won[0], "link to <*> is up")}


def test_redis_holds_no_more_than_the_limit_and_a_parser_far_behind_catches_up(
    redis_server, name, monkeypatch
):
    monkeypatch.setattr(template_store, "KEPT_CHANGES", 5)
    settings = Settings(name=name, redis=redis_server.url, max_templates=20)
    busy, idle = live_parser(settings), live_parser(settings)
    id_of(idle, "hello")
    for word in WORDS[:60]:
        id_of(busy, word)
    client = Storage(settings).client
    assert client.hlen(f"{name}:templates") <= 20
    assert client.llen(f"{name}:templates:changes") == 5
    assert known(idle) == known(busy)


def test_templates_that_a_failover_loses_are_written_back_and_keep_their_ids(settings, name):
    parser, client = live_parser(settings), Storage(settings).client
    id_of(parser, "hello")
    before = {key: client.dump(key) for key in client.keys(f"{name}:*")}
    link = id_of(parser, "link to eth0 is up")
    for key, value in before.items():
        client.restore(key, 0, value, replace=True)
    other = id_of(live_parser(settings), "goodbye")
    assert id_of(parser, "link to eth1 is up") == link == id_of(live_parser(settings), "link to eth2 is up")
    assert id_of(parser, "goodbye") == other


def test_a_frozen_parser_follows_the_others_and_writes_nothing(redis_server, name, settings):
    frozen = live_parser(Settings(name=name, redis=redis_server.url, frozen=True))
    assert frozen.parse(["link to eth1 is up"])[0]["unmatched"]
    assert not Storage(settings).client.keys(f"{name}:*")
    learned = id_of(live_parser(settings), "link to eth0 is up")
    assert id_of(frozen, "link to eth1 is up") == learned


def test_the_documented_redis_user_may_learn(redis_server, name, settings):
    rights = f"on >secret ~{name}:templates* +@read +@write +@transaction +select -@dangerous"
    Storage(settings).client.execute_command("ACL", "SETUSER", name, *rights.split())
    limited = Settings(name=name, redis=redis_server.url.replace("://", f"://{name}:secret@"))
    first, second = live_parser(limited), live_parser(limited)
    assert (
        len({id_of(parser, f"link to eth{n} is up") for n, parser in enumerate([first, second, first])}) == 1
    )


def test_known_lines_go_on_in_an_outage_and_lost_templates_are_written_back(tmp_path):
    with RedisServer(tmp_path) as server:
        settings = Settings(redis=server.url)
        parser = live_parser(settings)
        first = [id_of(parser, f"link to eth{number} is up") for number in range(2)][-1]
        server.stop()
        assert id_of(parser, "link to eth1 is up") == first
        for _ in range(2):
            with pytest.raises(RedisOutage):
                parser.parse(["a new line"])
        server.start()
        Storage(settings).client.flushall()
        new = id_of(parser, "a new line")
        assert known(live_parser(settings)) == {(first, "link to <*> is up"), (new, "a new line")}


def test_a_replayed_batch_has_the_same_ids_and_tells_of_merges_again(settings):
    def written(service, values):
        service.resume(FakeCluster().takeover({}))
        result = service.process(FakeCluster().send(values).batch())
        assert [letter.error.reason for letter in result.dead_letters] == ["invalid_utf8"]
        return [json.loads(value) for each in result.per_record for value in each.values]

    services = [LogClassifier(settings), LogClassifier(settings)]
    for service in services:
        service.start(threading.Event())
    values = [*(f"mail for {name} was queued\n".encode() for name in NAMES), b"\xff" * 9]
    first = written(services[0], values)
    assert first[0]["text"] == "mail for ann was queued"
    assert len(first[0]["replaces"]) == 1
    assert written(services[0], values) == written(services[1], values) == first


def test_two_classifiers_answer_each_line_once_with_ids_that_a_file_reproduces(site, tmp_path):
    classifiers = [site.start("classifier", "--logs") for _ in range(2)]
    for classifier in classifiers:
        classifier.wait_until(lambda c=classifier: c.metric("spanwatch_active"), "partitions")
    sent = [f"{line} n={number}" for number, line in enumerate(lines(600))]
    site.topics.send("test", [line.encode() for line in sent[:300]])
    site.topics.records("labeled", 300)
    classifiers[0].kill()
    site.topics.send("test", [line.encode() for line in sent[300:]])
    records = site.topics.records("labeled", 600)
    assert sorted(record["text"] for record in records) == sorted(sent)

    assert "holds 4 log templates" in site.run("check", "classifier", "--logs", check=False).stdout
    (path := tmp_path / "app.templates").write_text(site.run("model", "templates").stdout)
    frozen, later = LogParser.load(path, frozen=True), set(sent[300:])
    for record in records:
        if record["text"] in later:
            assert record["template_id"] == id_of(frozen, record["text"])
