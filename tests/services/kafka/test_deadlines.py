import threading

import pytest

from spanwatch_services.kafka.deadlines import Guarded, Stuck
from spanwatch_services.local.processes import wait_until


class Client:
    def __init__(self):
        self.release, self.closed = threading.Event(), threading.Event()

    def commit(self):
        self.release.wait()

    def poll(self, callback):
        return callback()

    def close(self):
        self.closed.set()


def test_values_and_errors_come_through_and_so_do_calls_from_a_callback():
    guarded = Guarded(Client(), 60)
    assert guarded.poll(lambda: guarded.poll(lambda: 7)) == 7
    with pytest.raises(ZeroDivisionError):
        guarded.poll(lambda: 1 / 0)
    assert not guarded.is_stuck


def test_a_callback_can_use_the_client_while_it_closes():
    client, seen = Client(), []
    guarded = Guarded(client, 60)
    client.close = lambda: seen.append(guarded.poll(int))
    guarded.discard(close=True)
    assert seen == [0]


def test_a_client_that_hangs_is_left_behind_and_closed_only_once_its_call_returns():
    client = Client()
    guarded = Guarded(client, 0.05)
    for call in (guarded.commit, lambda: guarded.poll(int)):
        with pytest.raises(Stuck, match="commit has not returned"):
            call()
    guarded.discard(close=True)
    assert not client.closed.wait(0.05)
    client.release.set()
    wait_until(client.closed.is_set, "the client to be closed")
