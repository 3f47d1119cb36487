"""Batches worked on by all cores, and delivered in their order."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], deliver: Callable[[Item, Result], None]
) -> None:
    """Works on all cores, with a few items in hand. Each result is delivered even while the input waits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pending: deque[Future[None]] = deque()

    def finish(item: Item, result: Future[Result], previous: Future[None] | None) -> None:
        if previous:
            previous.result()  # After a failure, nothing more is delivered.
        deliver(item, result.result())

    with ThreadPoolExecutor(cores) as workers, ThreadPoolExecutor(1) as writer:
        for item in items:
            previous = pending[-1] if pending else None
            pending.append(writer.submit(finish, item, workers.submit(work, item), previous))
            while pending and (len(pending) > cores + 1 or pending[0].done()):
                pending.popleft().result()
        for delivery in pending:
            delivery.result()
