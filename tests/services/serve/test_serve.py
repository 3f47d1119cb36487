"""`spanwatch serve` with a model file."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from jsonschema import validate as validate_json
from openapi_spec_validator import validate as validate_openapi

from spanwatch_services.local.processes import free_port, port_is_free
from spanwatch_services.local.workers import http_get
from spanwatch_services.web.server import MAX_IDLE_CONNECTIONS
from tests.http_server import TOKEN, Server, answer_of
from tests.services.examples import orders, trained, unlabeled

RECORDS = unlabeled(orders(300, seed=2))
MAX_BYTES = 100_000
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "orders.model"
    trained(orders(200)).save(path)
    return path


@pytest.fixture(scope="module")
def server(model):
    arguments = ("--model", model, "--max-request-bytes", MAX_BYTES, "--kafka", f"127.0.0.1:{free_port()}")
    with Server(model.parent, "serve", *arguments) as server:
        yield server


@pytest.fixture(scope="module")
def labeled(model, run):
    lines = "".join(json.dumps(record) + "\n" for record in RECORDS)
    return list(map(json.loads, run("label", model, "-", input=lines).stdout.splitlines()))


def test_a_record_and_an_array_get_what_the_label_command_writes(server, labeled):
    assert labeled[0]["spans"]
    assert server.request("/v1/label", RECORDS[0]).json == labeled[0]
    for count in (0, 1, 3, 300):  # The last is worked on in a thread.
        assert server.request("/v1/label", RECORDS[:count]).json == labeled[:count]


def test_requests_at_once_each_get_their_own_answer(server, labeled):
    bodies = [b"{" if index % 7 == 0 else record for index, record in enumerate(RECORDS)]
    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda body: server.request("/v1/label", body), bodies))
    for index, answer in enumerate(answers):
        assert answer.status == 400 if index % 7 == 0 else answer.json == labeled[index]


def test_a_body_as_an_editor_saves_it(server, labeled):
    for value, expected in ((RECORDS[0], labeled[0]), (RECORDS[:2], labeled[:2])):
        body = ("\ufeff\r\n" + json.dumps(value, indent=2).replace("\n", "\r\n")).encode()
        assert server.request("/v1/label", body).json == expected


def test_the_query_adds_confidence_and_fields(server):
    answer = server.request("/v1/label?confidence=true&fields=1", RECORDS[0]).json
    assert 0 < answer["spans"][0]["confidence"] <= 1
    assert answer["spans"][0]["text"] in answer["fields"][answer["spans"][0]["label"]]
    assert server.request("/v1/label?confidense=true", RECORDS[0]).json["reason"] == "bad_query"


@pytest.mark.parametrize(
    ("body", "reason", "index"),
    [
        (b"", "empty", None),
        (b"ship it", "invalid_json", None),
        (b'{"body":"a"}', "missing_text", None),
        (b'{"text":"\xff"}', "invalid_utf8", None),
        (b'{"text":"\\ud83d"}', "lone_surrogate", None),
        (b'[{"text":"a"},{"text":5}]', "wrong_type", 1),
        (b'[{"text":"a"},"b"]', "not_an_object", 1),
        (b'[{"text":"a"}', "invalid_json", None),
        pytest.param(b"[" * 50_000, "invalid_json", None, id="deep"),
    ],
)
def test_bad_input_is_refused_with_its_cause(server, body, reason, index):
    answer = server.request("/v1/label", body)
    assert (answer.status, answer.json["reason"], answer.json.get("index")) == (400, reason, index)


def test_masks_are_those_of_the_mask_command_with_and_without_the_model(server, model, run):
    records = [*RECORDS[:20], {"text": "write to greg.lee@example.com", "from": "greg.lee@example.com"}]
    lines = "".join(json.dumps(record) + "\n" for record in records)
    for query, flags in (("", ["--model", model]), ("?model=false", [])):
        expected = list(map(json.loads, run("mask", "-", *flags, input=lines).stdout.splitlines()))
        answer = server.request(f"/v1/mask{query}", records)
        assert answer.json == expected
        assert b"greg" not in answer.body
        assert server.request(f"/v1/mask{query}", records[0]).json == expected[0]
    assert server.request("/v1/mask", [records[0], {"symbols": ["a"]}]).json["index"] == 1
    assert server.request("/v1/mask", {"symbols": ["a"]}).json["reason"] == "wrong_type"


def test_log_entries_share_templates_across_requests_but_not_times(server):
    line = "2024-03-07 09:05:00 WARN [api] retry {} of 5"
    first, untimed = server.request("/v1/logs", [{"text": line.format(2)}, {"text": "a\r\n  b"}]).json
    assert (first["level"], first["stream"], first["template"]) == ("WARN", "api", "retry <*> of <*>")
    assert "time" in first
    assert "time" not in untimed
    assert server.request("/v1/logs", {"text": line.format(3)}).json["template_id"] == first["template_id"]


def test_unknown_paths_and_methods(server):
    assert server.request("/v2/label", {}).json["reason"] == "not_found"
    assert server.request("/v1/label").status == 405


def begin_request(server, length, headers=None):
    """Sends the headers, and waits until the server asks for the body."""
    connection = server.connect()
    connection.putrequest("POST", "/v1/label")
    for name, value in ({"Content-Length": length, "Expect": "100-continue"} | (headers or {})).items():
        connection.putheader(name, value)
    connection.endheaders()
    return connection, connection.sock.recv(4096)


def test_a_large_body_is_refused_before_it_is_sent(server):
    connection, first_words = begin_request(server, MAX_BYTES + 1)
    connection.close()
    assert first_words.startswith(b"HTTP/1.1 413")
    chunked = server.request("/v1/label", iter([b" " * (MAX_BYTES // 2)] * 3))
    assert (chunked.status, chunked.json["reason"]) == (413, "too_large")


def test_headers_have_a_limit(server):
    with closing(server.connect()) as connection:
        connection.connect()
        connection.sock.sendall(b"GET /livez HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"a" * 66_000)
        assert connection.sock.recv(4096).startswith(b"HTTP/1.1 400")


def test_the_longest_idle_connection_makes_room_for_a_new_one(server, labeled):
    body = json.dumps(RECORDS[0]).encode()
    with ExitStack() as stack:
        under_way = stack.enter_context(closing(begin_request(server, len(body))[0]))
        idle = [stack.enter_context(closing(server.connect())) for _ in range(MAX_IDLE_CONNECTIONS)]
        for connection in idle:
            connection.request("GET", "/livez")
            answer_of(connection)
        assert server.request("/livez").status == 200
        assert idle[0].sock.recv(1) == b""
        idle[-1].request("GET", "/livez")
        assert answer_of(idle[-1]).status == 200
        under_way.send(body)
        assert answer_of(under_way).json == labeled[0]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
    ],
)
def test_another_site_is_refused(server, headers):
    for path in ("/v1/label", "/api/teaching/next"):
        assert server.request(path, RECORDS[0], headers).status == 403
    assert server.request("/v1/label", RECORDS[0], {"Origin": server.url}).status == 200


def test_the_description_is_valid_and_fits_the_answers(server):
    description = server.request("/openapi.json").json
    validate_openapi(description)
    for path, operations in description["paths"].items():
        if "get" in operations:
            assert server.request(path).status == 200
            continue
        for body, status in ((RECORDS[0], 200), (RECORDS[:2], 200), ([{}], 400)):
            answer = server.request(path, body)
            schema = operations["post"]["responses"][str(status)]["content"]["application/json"]["schema"]
            assert answer.status == status
            validate_json(answer.json, schema | {"components": description["components"]})


def test_metrics_count_requests_by_known_path(server):
    server.request("/v1/label", RECORDS[0])
    server.request("/made-up")
    metrics = server.request("/metrics").body.decode()
    assert 'spanwatch_http_requests_total{path="/v1/label",status="200"}' in metrics
    assert "made-up" not in metrics


@pytest.mark.parametrize("token", ["", "short"])
def test_an_outside_address_needs_a_good_token(run, model, token):
    done = run("serve", "--model", model, "--host", "0.0.0.0", env={"SPANWATCH_TOKEN": token}, check=False)
    assert done.returncode == 1
    assert "set SPANWATCH_TOKEN" in done.stderr


def test_a_port_in_use_is_named(run, server, model):
    assert "already in use" in run("serve", "--model", model, "--port", server.port, check=False).stderr


def test_a_token_a_limit_on_requests_and_a_graceful_stop(model, labeled):
    metrics_port, body = free_port(), json.dumps(RECORDS[0]).encode()
    arguments = ("--model", model, "--max-requests", 2, "--metrics-port", metrics_port, "--no-pages")
    with (
        Server(model.parent, "serve", *arguments, env={"SPANWATCH_TOKEN": TOKEN}) as server,
        ExitStack() as stack,
    ):
        for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer é"}):
            assert server.request("/v1/label", body, headers).status == 401
        assert server.request("/metrics").status == 401
        assert server.request("/review", None, BEARER).status == 404
        assert 'spanwatch_ready{role="serve"} 1' in http_get(f"http://127.0.0.1:{metrics_port}/metrics")
        assert server.request("/v1/label", body, BEARER | {"Host": "labels.example"}).json == labeled[0]

        slow = [stack.enter_context(closing(begin_request(server, len(body), BEARER)[0])) for _ in range(2)]
        busy = server.request("/v1/label", body, BEARER)
        assert (busy.status, busy.json["reason"], busy.headers["Retry-After"]) == (503, "busy", "1")
        assert server.request("/readyz").status == 200

        server.signal(signal.SIGTERM)
        server.wait_until(lambda: port_is_free(server.port), "it to stop listening")
        for connection in slow:
            connection.send(body)
            assert answer_of(connection).json == labeled[0]
        assert server.wait() == 0
        assert TOKEN not in server.log
