"""The Redis connection, and large values kept as checksummed chunks so that no command blocks the server."""

import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any, TypeVar

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from xxhash import xxh3_64_intdigest

from spanwatch.errors import SpanwatchError
from spanwatch_services import stored_json
from spanwatch_services.errors import Conflict, RedisOutage
from spanwatch_services.logs import log
from spanwatch_services.settings.settings import Settings
from spanwatch_services.stored_json import Damaged

FORMAT = 1
CHUNK_BYTES = 512 * 1024
CHUNKS_PER_READ = 8
STAGING_SECONDS = 600

T = TypeVar("T")


class Blob(msgspec.Struct, frozen=True):
    """Names a hash whose fields 0, 1, ... hold chunks.

    Each chunk's hash seeds the next, so the checksum notices one that is lost, doubled or out of place.
    """

    key: str
    chunks: int = 0
    size: int = 0
    checksum: int = 0

    def extended(self, chunk: bytes | memoryview) -> "Blob":
        checksum = xxh3_64_intdigest(chunk, seed=self.checksum)
        return Blob(self.key, self.chunks + 1, self.size + len(chunk), checksum)


def split(data: bytes) -> list[memoryview]:
    return [memoryview(data)[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]


def retry_races(action: Callable[[], T]) -> T:
    """Repeat an action that a concurrent writer can spoil."""
    for _ in range(10):
        with suppress(Conflict):
            return action()
    return action()


class Storage:
    def __init__(self, settings: Settings) -> None:
        self._prefix = f"{settings.name}:"
        self._timeout = settings.connect_timeout
        try:
            # No retries: a write that timed out may have landed, and only the caller can find out.
            self.client: Any = redis.Redis.from_url(
                settings.redis,
                socket_timeout=settings.connect_timeout,
                socket_connect_timeout=settings.connect_timeout,
                retry=Retry(NoBackoff(), 0),
            )
            self.client.connection_pool.connection_class(**self.client.connection_pool.connection_kwargs)
        except (ValueError, TypeError, redis.RedisError):
            raise SpanwatchError(
                "the redis setting is not a URL like redis://USER:PASSWORD@HOST:PORT/DB;"
                " percent-encode any punctuation in the password"
            ) from None
        place = self.client.connection_pool.connection_kwargs
        self.address = place.get("path") or f"{place.get('host', 'localhost')}:{place.get('port', 6379)}"

    def key(self, suffix: str) -> str:
        return self._prefix + suffix

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Turns the client's exceptions into ours."""
        server = f"Redis at {self.address}"
        try:
            yield
        except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
            raise SpanwatchError(
                f"{server} refused us ({_cause(error)}); check the user in --redis"
            ) from None
        except redis.exceptions.OutOfMemoryError:
            raise RedisOutage(f"{server} is full; raise its maxmemory, or lower keep_snapshots") from None
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise RedisOutage(f"can't reach {server} ({error}); check --redis, and that it runs") from None
        except redis.RedisError as error:
            if "WRONGTYPE" in _cause(error):
                raise Damaged(
                    f"another program uses the keys {self._prefix}*; choose another --name"
                ) from None
            # After a failover, our connections may lead to what is now a replica.
            self.client.connection_pool.disconnect(inuse_connections=False)
            raise RedisOutage(f"{server} failed: {_cause(error)}") from None

    def wait_for_replicas(self) -> None:
        """After a command's write that nothing could make again, so that a failover doesn't undo it."""
        # A user may lack the right to either command, and a managed server may lack the command.
        with self.attempt(), suppress(redis.ResponseError):
            replicas = self.client.info("replication").get("connected_slaves", 0)
            if replicas and self.client.wait(replicas, int(self._timeout * 500)) < replicas:
                log.warning("a replica of Redis has not confirmed this, so a failover could undo it")

    def get(self, suffix: str) -> bytes | None:
        with self.attempt():
            return self.client.get(self.key(suffix))

    def decode(self, suffix: str, raw: bytes, kind: type[T]) -> T:
        """One of the small JSON documents that say what the blobs are."""
        try:
            return stored_json.decode(raw, kind, FORMAT, self.key(suffix))
        except Damaged:
            raise self.damaged(suffix) from None

    def damaged(self, suffix: str) -> Damaged:
        return Damaged(
            f"{self.key(suffix)} in Redis is damaged or missing; `spanwatch model rebuild` relearns the model"
        )

    @contextmanager
    def staged(self, kind: str, data: bytes) -> Iterator[Blob]:
        """Write a blob for `change` to adopt. Until then it expires, so a crash leaves nothing behind."""
        blob = Blob(f"{kind}:{uuid.uuid4().hex}")
        key = self.key(blob.key)
        try:
            with self.attempt():
                for chunk in split(data):
                    write = self.client.pipeline().hset(key, blob.chunks, chunk)
                    write.expire(key, STAGING_SECONDS).execute()
                    blob = blob.extended(chunk)
            yield blob
        except SpanwatchError:
            # Redis may need the room. XX spares a blob that was adopted although we lost the reply.
            with suppress(redis.RedisError):
                self.client.pexpire(key, 1, xx=True)
            raise

    @contextmanager
    def change(self, *watched: str, adopt: Blob | None = None) -> Iterator[Any]:
        """A transaction that fails with `Conflict` if a watched key changes, and makes a staged blob last.

        Read inside the block with `get`, and queue writes on the pipeline that it yields.
        """
        with self.attempt(), self.client.pipeline() as transaction:
            staged = [self.key(adopt.key)] if adopt else []
            transaction.watch(*map(self.key, watched), *staged)
            if adopt and transaction.hlen(*staged) != adopt.chunks:
                raise Conflict("Redis lost data that we had just written")
            transaction.multi()
            yield transaction
            if adopt:
                transaction.persist(*staged)
            try:
                transaction.execute()
            except redis.WatchError:
                raise Conflict("the model in Redis changed while we wrote to it") from None

    def read(self, blob: Blob) -> bytes:
        chunks = self.read_chunks(blob.key, blob.chunks)
        if reduce(Blob.extended, chunks, Blob(blob.key)) != blob:
            raise self.damaged(blob.key)
        return b"".join(chunks)

    def read_chunks(self, suffix: str, count: int = sys.maxsize) -> list[bytes]:
        """A hash's first chunks, unchecked. Reading ends where one is missing."""
        chunks: list[bytes] = []
        for first in range(0, count, CHUNKS_PER_READ):
            with self.attempt():
                indexes = list(range(first, min(first + CHUNKS_PER_READ, count)))
                chunks += filter(None, self.client.hmget(self.key(suffix), indexes))
            if len(chunks) <= indexes[-1]:
                break
        return chunks


def _cause(error: redis.RedisError) -> str:
    """A pipeline's error first quotes its command, which may hold words from records."""
    return str(error).rpartition("of pipeline caused error: ")[2]
