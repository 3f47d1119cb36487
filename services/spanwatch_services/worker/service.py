"""What a service gives the consume loop, and what it gets from it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from typing import ClassVar, NamedTuple, TypeVar

from confluent_kafka import Message

from spanwatch.parsing.codecs import Codec
from spanwatch.parsing.parser import Parsed, Values, accepted
from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.dead_letters import DeadLetter
from spanwatch_services.kafka.locator import Located
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.kafka.subscription import Inputs
from spanwatch_services.offsets import Fingerprints, Offsets, StoredOffsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import decode_messages

Record = TypeVar("Record")


class Batch(NamedTuple):
    """One turn's records. It is empty about ten times a second while the input is idle."""

    messages: list[Message]
    offsets: Offsets  # Where each owned partition stands after these messages.
    # When the broker last confirmed that a partition holds nothing past `offsets` (seconds since the epoch).
    # Only partitions read to their end appear, and the times stand still in an outage.
    caught_up_at: dict[int, float]
    fingerprints: Fingerprints = {}  # noqa: RUF012 (never changed). Store them with the offsets.

    def slices(self, size: int = 1024) -> Iterator[list[Message]]:
        """The messages, a few at a time, so that what is made of them stays in the processor's cache."""
        return (self.messages[at : at + size] for at in range(0, len(self.messages), size))

    def slices_of_bytes(self, size: int) -> Iterator[list[Message]]:
        """Slices of one length, whose values have about `size` bytes together on average."""
        total = sum(map(len, self.messages))
        return self.slices(max(size * len(self.messages) // max(total, 1), 1))


def _as_stored(stored: StoredOffsets, topic_name: str) -> Located:
    return Located({partition: entry.offset for partition, entry in stored.items()}, continues=True)


class Takeover(NamedTuple):
    """What a service needs in order to resume. Offsets are by partition id, as kafka/subscription.py says."""

    cluster: Cluster
    inputs: Inputs
    committed: Offsets  # The group's offsets for the owned partitions.
    max_message_bytes: int  # Of an output, with its key.
    keep_alive: Callable[[], None]  # Call it every few seconds during a long load.
    offset_metadata: Sequence[str] = ()  # The `Service.offset_metadata` on those offsets, by partition.
    starts: Callable[[], Offsets] = dict  # Where a new group begins to read.
    # For offsets that the service has stored for the topic of this name, by partition number.
    locate: Callable[[StoredOffsets, str], Located] = _as_stored
    last_commands: Callable[[], str] = str  # See kafka/last_commands.py.

    @property
    def topic(self) -> Topic:
        """The input of a service that reads one topic."""
        (topic,) = self.inputs.topics.values()
        return topic


class Service(ABC):
    """The logic of a worker. The loop calls every method but `problem` from one thread.

    Any of them may raise `Outage`: nothing more is committed, and `resume` comes before the next batch.
    """

    role: ClassVar[str]
    reads: ClassVar[str]  # A topic role.
    writes: tuple[str, ...] = ()  # Topic roles, besides the dead letters.
    single: ClassVar[bool] = False  # One member reads all partitions, and the others stand by.
    linger: ClassVar[float] = 0.1  # Seconds to wait for a batch to fill.
    batch_seconds: ClassVar[float] = 2.0  # Under a backlog, batches are sized to take about this long.

    offset_metadata = ""  # For the next worker. It is committed with the offsets, and never expires.

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def start(self, stop: threading.Event) -> None:
        """Compile kernels and reach other servers, before the group is joined."""

    def resume(self, takeover: Takeover) -> Offsets:
        """Replace all state by that of the last commit, and return the offsets that go with it.

        Earlier writers under our transactional id have been fenced by now.
        """
        return takeover.committed

    def stand_by(self) -> None:  # noqa: B027
        """We own no partitions any more: let go of state."""

    def paused(self, partitions: Set[int]) -> Set[int]:
        """Which of the owned partitions to leave unread in the next batch."""
        return frozenset()

    @abstractmethod
    def process(self, batch: Batch) -> Result: ...

    def store(self, offsets: Offsets) -> None:  # noqa: B027
        """Write state that is kept outside Kafka. The batch's outputs and offsets are committed."""

    def finish_batch(self) -> None:  # noqa: B027
        """All that `process` returned is committed. Called on every turn, idle ones too."""

    def stop(self) -> None:  # noqa: B027
        """The active worker is shutting down, and has committed its last batch."""

    def problem(self) -> str | None:
        """Why the worker is not ready, if it is not."""
        return None


def parse_messages(
    messages: list[Message], codec: Codec, parse: Callable[[Values], Parsed[Record]]
) -> tuple[Sequence[Record], Sequence[Message], list[DeadLetter]]:
    """The records, the message of each, and the other messages as dead letters."""
    records, refused = parse(decode_messages(codec, messages))
    letters = [DeadLetter(messages[index], error) for index, error in refused.items()]
    return records, accepted(messages, refused), letters
