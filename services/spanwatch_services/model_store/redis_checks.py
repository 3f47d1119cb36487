"""Whether a Redis is fit to hold the model. No check writes a key."""

from collections.abc import Iterator
from contextlib import suppress

import redis

from spanwatch_services.check_results import CheckResult
from spanwatch_services.model_store.redis_blobs import Storage


def durability(storage: Storage) -> Iterator[CheckResult]:
    """Whether this Redis will keep what the trainer writes."""
    with storage.attempt():
        try:
            info = storage.client.info()
        except redis.ResponseError:
            yield CheckResult(
                "warning", "this Redis user may not run INFO, so eviction and saving are unchecked"
            )
            return
        saves = None
        with suppress(redis.ResponseError):  # Managed servers turn CONFIG off.
            saves = storage.client.config_get("save").get("save")
    if int(str(info.get("redis_version", "7")).partition(".")[0]) < 7:
        yield CheckResult(
            "problem", f"Redis is version {info['redis_version']}; the trainer needs 7 or later"
        )
    if info.get("cluster_enabled"):
        yield CheckResult("problem", "Redis runs in cluster mode, which spanwatch doesn't support")
    if info.get("maxmemory") and str(info.get("maxmemory_policy")).startswith("allkeys"):
        yield CheckResult("problem", "Redis evicts keys when it is full; set maxmemory-policy noeviction")
    if not info.get("aof_enabled") and saves == "":
        yield CheckResult(
            "problem", "Redis doesn't persist, so a restart loses the model; set appendonly yes"
        )
    elif not info.get("aof_enabled") and saves is None:
        yield CheckResult("warning", "Redis has no append-only file; make sure that it saves its data")


def write_rights(storage: Storage) -> Iterator[CheckResult]:
    """Redis checks a command's rights, and its own free memory, as it queues it. Nothing queued is run."""
    key = storage.key("check")
    commands = [("SET", key, 0), ("HSET", key, 0, 0), ("EXPIRE", key, 1), ("PERSIST", key), ("UNLINK", key)]
    commands += [("EVALSHA", "0" * 40, 1, key), ("SCRIPT", "LOAD", "return")]
    with storage.attempt(), storage.client.client() as connection:
        connection.execute_command("MULTI")
        try:
            for command in commands:
                connection.connection.send_command(*command)
                connection.connection.read_response()
        finally:
            connection.execute_command("DISCARD")
    yield CheckResult("ok", "this Redis user may write the model")
