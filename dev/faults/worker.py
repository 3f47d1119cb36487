"""The `spanwatch` command, with traps between its commit steps.

The harness sets a trap by writing an action into the file SERVICE.STEP of the folder $FAULT_TRAPS. The first
worker to finish that step, with work in hand, renames the file to say so and takes the action.
"""

import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import redis
from confluent_kafka import Consumer, Producer
from redis.commands.core import Script

from spanwatch.labeling import Snapshot
from spanwatch_services import cli
from spanwatch_services.errors import Outage
from spanwatch_services.kafka import cluster, delivery
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.model_store import state_store
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.template_store import TemplateStore
from spanwatch_services.worker.loop import Loop

SNAPSHOTS = "snapshots.txt"  # The id and the records of each snapshot that a trainer set out to publish.
NO_CONTROLLER = "no-controller"  # While this file exists, metadata names no controller.


class Traps:
    def __init__(self, service: str, folder: Path) -> None:
        self._service, self._folder = service, folder

    def reach(self, step: str, error: Exception | None = None) -> None:
        sprung = self._folder / f"{self._service}.sprung.{os.getpid()}"
        try:
            (self._folder / f"{self._service}.{step}").rename(sprung)
        except FileNotFoundError:
            return
        if (action := sprung.read_text()) == "fail":
            raise error or Outage(f"a fault was planned after the step {step}")
        if action == "hang":
            threading.Event().wait()
        os.kill(os.getpid(), {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[action])

    def after(self, call: Callable[..., Any], step: str, error: Exception | None = None) -> Any:
        @functools.wraps(call)
        def trapped(*arguments: Any, **options: Any) -> Any:
            answer = call(*arguments, **options)
            self.reach(step, error)
            return answer

        return trapped


def trap_commit_steps(traps: Traps) -> None:
    commit = Loop.commit

    def trapped(loop: Loop, result: Result, offsets: dict[int, int]) -> Any:
        delivery, service = loop.delivery, loop.service
        assert delivery is not None
        has_alerts = any(output.topic == loop.settings.topic("events") for output in result.outputs)
        if not (has_alerts if service.role == "detector" else result.per_record or result.dead_letters):
            return commit(loop, result, offsets)

        def send(result: Result) -> Any:
            dead_letters = type(delivery).send(delivery, result)
            delivery.flush()  # The worst case: all of it has reached the broker.
            return dead_letters

        steps = [(delivery, "send"), (delivery, "confirm"), (delivery, "commit"), (service, "store")]
        traps.reach("process")
        for owner, step in steps:
            setattr(owner, step, traps.after(send if step == "send" else getattr(owner, step), step))
        try:
            return commit(loop, result, offsets)
        finally:
            for owner, step in steps:
                delattr(owner, step)

    _patch(Loop, commit=trapped)


def trap_kafka_clients(traps: Traps, folder: Path) -> None:
    class TrappedProducer(Producer):
        def send_offsets_to_transaction(self, *arguments: Any, **options: Any) -> Any:
            traps.reach("send_offsets_to_transaction")
            return super().send_offsets_to_transaction(*arguments, **options)

    class TrappedConsumer(Consumer):
        def poll(self, *arguments: Any, **options: Any) -> Any:
            traps.reach("poll")
            return super().poll(*arguments, **options)

    real_metadata = cluster.Cluster.metadata

    def metadata(*arguments: Any) -> Any:
        answer = real_metadata(*arguments)
        if (folder / NO_CONTROLLER).exists():
            answer.controller_id = -1
        return answer

    _patch(delivery, Producer=TrappedProducer)
    _patch(cluster, Consumer=TrappedConsumer)
    _patch(cluster.Cluster, metadata=metadata)


def trap_redis_steps(traps: Traps, folder: Path) -> None:
    lost = redis.ConnectionError("the reply was lost, as planned")
    staged, publish = Storage.staged, SnapshotStore.publish

    @contextmanager
    def trapped_staging(storage: Storage, kind: str, data: bytes) -> Iterator[Any]:
        with staged(storage, kind, data) as blob:
            traps.reach(f"stage_{kind}")
            yield blob
            traps.reach(f"adopt_{kind}")

    def noted(store: SnapshotStore, snapshot: Snapshot, *arguments: Any, **options: Any) -> Any:
        with (folder / SNAPSHOTS).open("a") as file:
            file.write(f"{snapshot.id} {snapshot.records}\n")
        return publish(store, snapshot, *arguments, **options)

    _patch(Script, __call__=traps.after(Script.__call__, "append", lost))
    _patch(Storage, staged=trapped_staging)
    _patch(SnapshotStore, publish=noted)
    _patch(TemplateStore, push=traps.after(TemplateStore.push, "push_templates"))


def sabotage(part: str) -> None:
    """Take out what a guarantee rests on, to show that the harness notices."""
    if part == "offset-check":
        before, _, rest = state_store._APPEND.partition("if redis.call")
        _patch(state_store, _APPEND=before + rest.partition("end\n")[2], MOST_ENTRIES=10**9)
        _patch(state_store.StateStore, verify=lambda store: None)
    elif part == "transaction":
        _patch(delivery, Transactions=lambda *arguments: delivery.AtLeastOnce(*arguments[:3]))


def _patch(owner: object, **replacements: object) -> None:
    for name, replacement in replacements.items():
        getattr(owner, name)  # A renamed step must not go untested in silence.
        setattr(owner, name, replacement)


def main() -> None:
    folder = Path(os.environ["FAULT_TRAPS"])
    traps = Traps(os.environ["FAULT_SERVICE"], folder)
    trap_commit_steps(traps)
    trap_kafka_clients(traps, folder)
    trap_redis_steps(traps, folder)
    _patch(state_store, MOST_ENTRIES=12)  # So that faults meet the folding of the journal too.
    for part in os.environ["FAULT_SABOTAGE"].split():
        sabotage(part)
    cli.main()


if __name__ == "__main__":
    main()
