"""Faults of the workers themselves."""

import time
from collections.abc import Callable
from functools import partial

from dev.faults.harness import SERVICES, SESSION_SECONDS, Harness

COMMIT_STEPS = ("process", "send", "confirm", "commit", "store")
REDIS_STEPS = dict.fromkeys(
    ("append", "stage_log", "adopt_log", "stage_snapshot", "adopt_snapshot"), "trainer"
)
REDIS_STEPS["push_templates"] = "logs"


def after_step(action: str, step: str, harness: Harness) -> None:
    """Kill, freeze or fail one worker of each service that has this step, just past it."""
    services = SERVICES if step in COMMIT_STEPS else (REDIS_STEPS[step],)
    harness.spring_traps(services, step, action)
    if action == "freeze":
        harness.pass_time(SESSION_SECONDS + harness.random.uniform(1, 4))
        for worker in (worker for service in services for worker in harness.workers[service]):
            worker.thaw()


def kill(harness: Harness) -> None:
    worker = harness.active(harness.random.choice(SERVICES))
    harness.load.tick()
    time.sleep(harness.random.uniform(0, 0.15))  # Somewhere in the work on that tick.
    worker.kill()


def kill_all(harness: Harness) -> None:
    for worker in harness.workers[harness.random.choice(SERVICES)]:
        worker.kill()


def freeze(harness: Harness) -> None:
    worker = harness.active(harness.random.choice(SERVICES))
    worker.freeze()
    harness.pass_time(SESSION_SECONDS + harness.random.uniform(1, 4))
    worker.thaw()


def join_and_leave(harness: Harness) -> None:
    service = harness.random.choice(SERVICES)
    joiner = harness.add_worker(service)
    harness.wait(lambda: joiner.ready, "a worker to join")
    harness.retire([harness.active(service)])


def producer_hangs(harness: Harness) -> None:
    """A call to the client never returns, whatever its timeout."""
    harness.spring_traps(SERVICES, "send_offsets_to_transaction", "hang")


def consumer_hangs(harness: Harness) -> None:
    """The client that hangs stays in the group until the broker tires of it."""
    harness.spring_traps(("trainer",), "poll", "hang")


def registry_down(harness: Harness) -> None:
    """A classifier that starts meanwhile exits, and is started again. One that runs needs no registry."""
    harness.wait_until_ready("classifier")
    harness.features.registry.failure = (503, b"")
    harness.active("classifier").kill()
    harness.pass_time(3)
    harness.features.registry.failure = None


AFTER_STEPS: dict[str, Callable[[Harness], None]] = {
    f"{action}_after_{step}": partial(after_step, action, step)
    for action in ("kill", "freeze", "fail")
    for step in (*COMMIT_STEPS, *REDIS_STEPS)
}
FAULTS = (kill, kill_all, freeze, join_and_leave, producer_hangs, consumer_hangs, registry_down)
