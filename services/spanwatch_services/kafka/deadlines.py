"""A deadline of our own on every call to a Kafka client.

Some calls take no timeout, and `send_offsets_to_transaction` can ignore the one that it takes and wait for
ever (librdkafka issues 5456 and 5511). No call can be interrupted, so each runs in a thread that we can
leave behind.
"""

import threading
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaException

from spanwatch_services.calls import Call
from spanwatch_services.errors import Outage

GRACE_SECONDS = 5  # How long a call may outlast its own timeout.


class Stuck(Outage):
    def __init__(self, call: str, seconds: float) -> None:
        super().__init__(f"the Kafka client's {call} has not returned in {seconds:g} s; making a new client")


class Guarded:
    """Stands for a client. A call that takes over `seconds` raises `Stuck`, and so does each later one."""

    # These only touch the client's local queues, and run too often to take a thread each.
    _DIRECT = frozenset({"produce", "consume"})

    def __init__(self, client: Any, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._running: set[Call] = set()
        self._stuck_in: str | None = None

    @property
    def is_stuck(self) -> bool:
        return self._stuck_in is not None

    def __getattr__(self, method: str) -> Any:
        if method in self._DIRECT:
            return getattr(self._client, method)
        return partial(self._call, method)

    def discard(self, *, close: bool = False) -> None:
        """Destroy the client, which can block too. A call that is still running must end first."""
        running = list(self._running)

        def destroy() -> None:
            for call in running:
                call.join()
            if close and self._client is not None:
                with suppress(KafkaException, SystemError):  # Seen in mid-rebalance; the session times out.
                    self._client.close()  # It runs callbacks, which may use this object.
            self._client = None

        Call(destroy).join(0 if running else self._seconds)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        def action() -> Any:
            return getattr(self._client, method)(*arguments, **options)

        if isinstance(threading.current_thread(), Call):  # A callback, under the deadline of its caller.
            return action()
        if self._stuck_in is None:
            call = Call(action)
            self._running.add(call)
            call.join(self._seconds)
            if call.is_alive():
                call.join(0.2)  # If this whole process was frozen, the call has had no time of its own.
            if not call.is_alive():
                self._running.remove(call)
                return call.result()
            self._stuck_in = method
        raise Stuck(self._stuck_in, self._seconds)
