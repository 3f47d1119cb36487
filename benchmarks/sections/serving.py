"""`spanwatch serve` beside the same server echoing its requests."""

import ctypes
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from benchmarks.bench import Bench, trained
from benchmarks.data.records import messages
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


def serve(bench: Bench) -> None:
    """Requests per second over HTTP, beside an echo."""
    header(
        "Requests per second of the server's CPU time.",
        *("Set", "Path", "Connections", "Records in a request", "Echo", "spanwatch", "Ratio"),
    )
    with _started([sys.executable, "-m", "benchmarks.echo_server"], bench.scratch) as echo:
        for data in bench.text_sets:
            lines = list(messages(data.test, False))
            command = [*SPANWATCH, "serve", "--no-pages", "--model", bench.saved(trained(data)), "--port"]
            with _started(command, bench.scratch) as ours:
                for load in _LOADS:
                    bodies = _bodies(lines, load)
                    echoed, answered = bench.in_turn(
                        partial(_rate, echo, load._replace(path="/echo"), bodies),
                        partial(_rate, ours, load, bodies),
                    )
                    ratio = spread(ratios(answered, echoed))
                    row(data.name, f"`{load.path}`", *load[1:3], median(echoed), median(answered), ratio)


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


def _rate(server: Process, load: Load, bodies: list[bytes]) -> float:
    """Each connection sends its next request as soon as it has the answer to its last."""
    head = f"POST {load.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n".encode()
    with ExitStack() as stack:
        address = ("127.0.0.1", int(server.command[-1]))
        sockets = [stack.enter_context(socket.create_connection(address)) for _ in range(load.connections)]
        connections = [(each, stack.enter_context(each.makefile("rb"))) for each in sockets]
        began = _cpu_seconds(server.pid)
        for number, (body, (sender, receiver)) in enumerate(zip(bodies, cycle(connections))):
            if number >= load.connections:
                _read_answer(receiver)
            sender.sendall(head % len(body) + body)
        for _, receiver in connections:
            _read_answer(receiver)
        return len(bodies) / (_cpu_seconds(server.pid) - began)


def _read_answer(receiver: BinaryIO) -> None:
    status, *headers = iter(receiver.readline, b"\r\n")
    (length,) = [int(line.split()[1]) for line in headers if line.startswith(b"content-length")]
    body = receiver.read(length)
    assert status.startswith(b"HTTP/1.1 200"), body


def _cpu_seconds(pid: int) -> float:
    """Of all threads, past ones too. /proc would round it to hundredths."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)
