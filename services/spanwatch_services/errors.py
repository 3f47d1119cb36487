"""The services' failures. A worker outlives an `Outage`; a command reports it like any other error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spanwatch.errors import SpanwatchError


class Outage(SpanwatchError):
    """A server failed us. The worker drops uncommitted work, waits, and resumes from its last commit."""

    cause = "kafka"


class Rebalance(Outage):
    """The group moved on while a batch was under way. This is routine."""

    cause = "rebalance"

    def __init__(self, message: str = "the consumer group has been rebalanced") -> None:
        super().__init__(message)


class RedisOutage(Outage):
    """Redis is away, slow or full. A write that raised this may still have landed."""

    cause = "redis"


class RegistryOutage(Outage):
    """Schema Registry gave no answer that we can use. `retry` asks again, and raises this until it does."""

    cause = "registry"

    def __init__(self, message: str, retry: Callable[[], object]) -> None:
        super().__init__(message)
        self.retry = retry


class Conflict(Outage):
    """Redis doesn't hold what we last wrote: it lost data, or another process took over."""

    cause = "conflict"


@contextmanager
def explaining_os_errors(failure: str) -> Iterator[None]:
    """Puts a missing file or a full disk in one line, which begins with `failure`."""
    try:
        yield
    except OSError as error:
        raise SpanwatchError(f"{failure}: {error.strerror}") from None
