"""Failures that a worker outlives. A command reports them like any other `SpanwatchError`."""

from spanwatch.errors import SpanwatchError


class Outage(SpanwatchError):
    """A server failed us. The worker drops uncommitted work, waits, and resumes from its last commit."""

    cause = "kafka"


class RedisOutage(Outage):
    """Redis is away, slow or full. A write that raised this may still have landed."""

    cause = "redis"


class Conflict(Outage):
    """Redis doesn't hold what we last wrote: it lost data, or another process took over."""

    cause = "conflict"
