"""`spanwatch serve` beside the same server echoing its requests."""

import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from benchmarks.bench import Bench, orders, trained
from benchmarks.cluster import cpu_seconds_of
from benchmarks.data.records import LabeledSet, messages, strings
from benchmarks.measure import header, median, ratios, row, spread
from spanwatch_services.local.processes import Process, free_port
from spanwatch_services.local.workers import SPANWATCH, clean_environment


class Load(NamedTuple):
    path: str
    connections: int
    records: int  # In each request.
    requests: int


_LOADS = (
    Load("/v1/label", 32, 1, 6_400),
    Load("/v1/label", 1, 1, 2_000),
    Load("/v1/label", 4, 1_000, 40),
    Load("/v1/mask", 32, 1, 3_200),
    Load("/v1/logs", 32, 1, 3_200),
)
_GROWTH_PATHS = "/v1/label", "/v1/label?confidence=true", "/v1/label?fields=true", "/v1/mask", "/v1/logs"
_GROWTH_REQUESTS = 3


def serve(bench: Bench) -> None:
    """Requests per second over HTTP, beside an echo."""
    header(
        "Requests per second of the server's CPU time.",
        *("Set", "Path", "Connections", "Records in a request", "Echo", "spanwatch", "Ratio"),
    )
    with _started([sys.executable, "-m", "benchmarks.echo_server"], bench.scratch) as echo:
        for data in bench.text_sets:
            lines = list(messages(data.test, False))
            with _serving(bench, data) as ours:
                for load in _LOADS:
                    bodies = _bodies(lines, load)
                    echoed, answered = bench.in_turn(
                        partial(_rate, echo, "/echo", load.connections, bodies),
                        partial(_rate, ours, load.path, load.connections, bodies),
                    )
                    ratio = spread(ratios(answered, echoed))
                    row(data.name, f"`{load.path}`", *load[1:3], median(echoed), median(answered), ratio)


def serve_growth(bench: Bench) -> None:
    """A request's cost at 1x and 10x its records, and the length of its one record."""
    header(
        "The server's CPU milliseconds for a request. Linear cost is 10x.",
        "What grows",
        "Path",
        "1x",
        "10x",
        "Ratio",
    )
    data = orders(test=10_000)
    lines, text = list(messages(data.test, False)), " ".join(map(str, strings(data.test)))
    bodies = {
        "Array: 1,000 records, then 10,000": [b"[%b]" % b",".join(lines[:size]) for size in (1_000, 10_000)],
        "One record: 10,000 characters, then 100,000": [
            msgspec.json.encode({"text": text[:size]}) for size in (10_000, 100_000)
        ],
    }
    with _serving(bench, data) as server:
        for (what, sizes), path in product(bodies.items(), _GROWTH_PATHS):
            # Ten times as many of the small one: another process's CPU clock moves only every few ms.
            requests = [sizes[0]] * 10 * _GROWTH_REQUESTS, [sizes[1]] * _GROWTH_REQUESTS
            measurements = [partial(_rate, server, path, 1, each) for each in requests]
            _rate(server, path, 1, sizes)
            once, tenfold = ([1e3 / rate for rate in rates] for rates in bench.in_turn(*measurements))
            row(what, f"`{path}`", median(once), median(tenfold), spread(ratios(tenfold, once), "x"))


def _serving(bench: Bench, data: LabeledSet) -> AbstractContextManager[Process]:
    command = [*SPANWATCH, "serve", "--no-pages", "--model", bench.saved(trained(data)), "--port"]
    return _started(command, bench.scratch)


@contextmanager
def _started(command: Sequence[object], folder: Path) -> Iterator[Process]:
    """The port is the command's last argument."""
    port = free_port()
    with Process("the server", [*command, port], folder / f"{port}.log", clean_environment()) as server:
        server.wait_until(lambda: "serving on" in server.log, "it to listen", 300)
        yield server


def _bodies(lines: list[bytes], load: Load) -> list[bytes]:
    records = cycle(lines)
    if load.records == 1:
        return list(islice(records, load.requests))
    return [b"[%b]" % b",".join(islice(records, load.records)) for _ in range(load.requests)]


def _rate(server: Process, path: str, connections: int, bodies: list[bytes]) -> float:
    """Each connection sends its next request as soon as it has the answer to its last."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n".encode()
    with ExitStack() as stack:
        address = ("127.0.0.1", int(server.command[-1]))
        sockets = [stack.enter_context(socket.create_connection(address)) for _ in range(connections)]
        streams = [(each, stack.enter_context(each.makefile("rb"))) for each in sockets]
        began = cpu_seconds_of(server.pid)
        for number, (body, (sender, receiver)) in enumerate(zip(bodies, cycle(streams))):
            if number >= connections:
                _read_answer(receiver)
            sender.sendall(head % len(body) + body)
        for _, receiver in streams:
            _read_answer(receiver)
        return len(bodies) / (cpu_seconds_of(server.pid) - began)


def _read_answer(receiver: BinaryIO) -> None:
    status, *headers = iter(receiver.readline, b"\r\n")
    (length,) = [int(line.split()[1]) for line in headers if line.startswith(b"content-length")]
    body = receiver.read(length)
    assert status.startswith(b"HTTP/1.1 200"), body
