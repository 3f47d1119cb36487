"""Faults of Redis, and of what it holds."""

from collections.abc import Callable
from functools import partial, wraps

from redis import Redis

from dev.faults.harness import ANSWER_SECONDS, Harness
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.model_store.pins import latest_pin
from spanwatch_services.model_store.snapshot_store import CATALOG, SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.trainer import recipe

_CHANGE_FORMAT = "redis.call('SET', KEYS[1], (redis.call('GET', KEYS[1]):gsub('\"format\":%d+', ARGV[1], 1)))"


def _loses_writes(fault: Callable[[Harness], None]) -> Callable[[Harness], None]:
    """A log template that Redis loses can be learned again under another id."""

    @wraps(fault)
    def noted(harness: Harness) -> None:
        harness.settle(["logs"], load=False)
        first = harness.load.statements + 1
        fault(harness)
        harness.unshared.update(range(first, harness.load.statements + 1))

    return noted


def redis_down(harness: Harness) -> None:
    harness.settle()
    harness.wait_until_ready("classifier")
    harness.rig.redis.stop()
    harness.settle(["classifier"])  # They go on labeling.
    harness.pass_time(1)
    harness.rig.redis.start()


def redis_slow(harness: Harness) -> None:
    harness.rig.redis.freeze()
    harness.pass_time(ANSWER_SECONDS + 1)
    harness.rig.redis.thaw()


def redis_full(harness: Harness) -> None:
    harness.storage.client.config_set("maxmemory", 1)
    harness.pass_time(2)
    harness.storage.client.config_set("maxmemory", 0)


def redis_disk_full(harness: Harness) -> None:
    """A save that fails makes Redis refuse writes, as a full disk does."""
    client, dump = harness.storage.client, harness.rig.redis.directory / "dump.rdb"
    dump.unlink(missing_ok=True)
    dump.mkdir()
    client.bgsave()
    harness.wait(lambda: client.info()["rdb_last_bgsave_status"] == "err", "a save to fail")
    harness.pass_time(2)
    dump.rmdir()
    client.save()


@_loses_writes
def redis_loses_a_second(harness: Harness) -> None:
    harness.settle(["trainer"])
    harness.storage.client.save()
    harness.pass_time(1)
    harness.settle(["trainer"])
    harness.rig.redis.kill()
    harness.rig.redis.start()
    harness.settle(["trainer"])


@_loses_writes
def redis_rolled_back(harness: Harness) -> None:
    """As after a failover behind a proxy: no connection breaks, so only the offset check can tell."""
    harness.wait_until_ready("trainer")
    harness.settle(["trainer"])
    harness.storage.client.save()
    harness.settle(["trainer"])
    harness.storage.client.execute_command("DEBUG", "RELOAD", "NOSAVE")
    harness.settle(["trainer"])


@_loses_writes
def redis_emptied(harness: Harness) -> None:
    """The trainer writes the model back from memory; or, if it dies too, the next one relearns the topic."""
    harness.wait_until_ready("trainer")
    harness.settle(["trainer"])
    if harness.random.random() < 0.5 and harness.is_replayable:
        for worker in harness.workers["trainer"]:
            worker.kill()
    harness.storage.client.flushall()
    harness.settle(["trainer"])


def snapshot_damaged(harness: Harness) -> None:
    harness.settle(["trainer"])
    store = SnapshotStore(harness.storage)
    harness.wait(lambda: store.catalog().entries, "a snapshot")
    damaged = store.catalog().entries[-1]
    harness.storage.client.hset(harness.storage.key(damaged.blob.key), 0, b"damage")
    harness.active("classifier").kill()  # Its successor has no snapshot to fall back on.
    harness.wait(lambda: store.catalog().entries[-1] != damaged, "a newer snapshot")


def newer_format(harness: Harness) -> None:
    store = SnapshotStore(harness.storage)
    harness.wait(lambda: store.catalog().entries, "a snapshot")
    change = partial(harness.storage.client.eval, _CHANGE_FORMAT, 1, harness.storage.key(CATALOG))
    current = store.catalog().format
    change(f'"format":{current + 1}')
    harness.pass_time(2)
    change(f'"format":{current}')


@_loses_writes
def redis_fails_over(harness: Harness) -> None:
    """A replica that lacks the last writes takes the place, and the port, of a primary that is killed."""
    rig = harness.rig
    primary, directory = rig.redis, rig.directory / f"redis-{harness.random.getrandbits(32):08x}"
    replica = rig.stack.enter_context(RedisServer(directory, primary.config))
    with Redis.from_url(replica.url) as client:
        client.replicaof("127.0.0.1", primary.port)
        harness.wait(lambda: _is_linked(client), "the replica to catch up")
        harness.settle(["trainer"])
        client.replicaof("NO", "ONE")
        harness.settle(["trainer"])
        primary.kill()
        client.config_set("port", primary.port)
    replica.port, replica.url = primary.port, primary.url
    rig.redis = replica
    harness.storage.client.connection_pool.disconnect()
    harness.settle(["trainer"])


@_loses_writes
def pin_lost(harness: Harness) -> None:
    """Redis goes back to before the pin, and every classifier restarts. All must stay on that snapshot."""
    store = SnapshotStore(harness.storage)
    harness.settle()
    harness.wait(lambda: store.catalog().entries, "a snapshot")
    harness.storage.client.save()
    harness.pass_time(1)
    pinned = store.pin(None)
    pin = store.catalog().pin

    def is_known_to(service: str) -> bool:
        metadata = harness.offset_metadata(service)
        return bool(metadata) and all(latest_pin([each]) == pin for each in metadata)

    harness.wait(lambda: is_known_to("trainer") and is_known_to("classifier"), "the pin to be seen")
    first = len(harness.load.good["test"])
    harness.storage.client.execute_command("DEBUG", "RELOAD", "NOSAVE")
    for worker in harness.workers["classifier"]:
        worker.kill()
    harness.settle()
    harness.settle(["classifier"], load=False)
    harness.pinned |= {record["id"]: pinned.id for record in harness.load.good["test"][first:]}
    store.unpin()
    pin = store.catalog().pin
    harness.wait(lambda: is_known_to("trainer"), "the unpinning to be seen")


@_loses_writes
def import_lost(harness: Harness) -> None:
    """The file holds just what the trainer has learned, so the counts stay comparable."""
    state, snapshots = StateStore(harness.storage), SnapshotStore(harness.storage)
    path, records = harness.rig.directory / "exported.model", len(harness.load.good["training"])

    def is_published() -> bool:
        return any(entry.records == records for entry in snapshots.catalog().entries)

    def replaced() -> float:
        head = state.refresh()
        return head.progress.replaced if head else 0

    def is_seen() -> bool:
        return recipe.decode(harness.offset_metadata("trainer")).replaced == imported

    harness.is_replayable = False
    harness.wait_until_ready("trainer", load=False)
    harness.settle(["trainer"], load=False)
    harness.wait(is_published, "a snapshot of every record", load=False)
    harness.storage.client.save()
    harness.rig.run("model", "export", path)
    harness.rig.run("model", "import", path, "--force")
    imported = replaced()
    harness.wait(is_seen, "the import to be seen", load=False)
    harness.storage.client.execute_command("DEBUG", "RELOAD", "NOSAVE")
    harness.wait(lambda: replaced() == imported, "the import to be written back", load=False)
    harness.storage.client.save()  # No later fault may lose it while no trainer remembers it.


def _is_linked(replica: Redis) -> bool:
    return replica.info("replication")["master_link_status"] == "up"


FAULTS = (
    *(redis_down, redis_slow, redis_full, redis_disk_full),
    *(redis_loses_a_second, redis_rolled_back, redis_emptied, redis_fails_over),
    *(snapshot_damaged, newer_format, pin_lost, import_lost),
)
