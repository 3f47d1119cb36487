"""`spanwatch serve` or `teach` as a process on a free loopback port, and requests to it."""

import http.client
import json
from contextlib import closing
from typing import NamedTuple

from spanwatch_services.local.processes import Process, free_port
from spanwatch_services.local.workers import SPANWATCH, clean_environment

TOKEN = "a-token-for-the-tests"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server(Process):
    def __init__(self, folder, *arguments, env=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [*SPANWATCH, *arguments, "--port", self.port]
        super().__init__(arguments[0], command, folder / f"{self.port}.log", clean_environment(env))

    def start(self):
        super().start()
        self.wait_until(lambda: self.url in self.log, "it to listen", 280)
        return self

    def connect(self):
        return connect(self.port)

    def request(self, path, body=None, headers=None):
        return request(self.port, path, body, headers)

    def teaching(self, action, **arguments):
        answer = self.request(f"/api/teaching/{action}", arguments)
        assert answer.status == 200, answer.body
        return answer.json


def connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def request(port, path, body=None, headers=None):
    """A GET, or with a body a POST. A dict or a list is sent as JSON."""
    with closing(connect(port)) as connection:
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return answer_of(connection)


def answer_of(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())
