"""What one batch writes to Kafka."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from confluent_kafka import Message

from spanwatch_services.kafka.dead_letters import DeadLetter, Headers
from spanwatch_services.offsets import Offsets


class Output(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers | None = None
    partition: int = -1  # -1 leaves it to the partitioner.
    timestamp: int = 0  # In milliseconds; 0 is now.


class PerRecordOutputs(NamedTuple):
    """One value for each source message, sent with its key and headers. One too large is a dead letter."""

    topic: str
    values: Iterable[bytes]
    sources: Sequence[Message]


@dataclass
class Result:
    per_record: list[PerRecordOutputs] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    checkpoint: Output | None = None  # Never lands unless all the rest has.
    offsets: Offsets | None = None  # What to commit, if not the batch's own offsets.

    @property
    def is_empty(self) -> bool:
        return not (self.per_record or self.outputs or self.dead_letters or self.checkpoint)
