"""The kinds of fault. Each returns once its cause is gone, which may be before the workers have recovered."""

from collections.abc import Callable

from dev.faults.harness import Harness
from dev.faults.kinds import brokers, groups, redis, topics, workers

KINDS: dict[str, Callable[[Harness], None]] = workers.AFTER_STEPS | {
    fault.__name__: fault for module in (workers, brokers, redis, topics, groups) for fault in module.FAULTS
}
