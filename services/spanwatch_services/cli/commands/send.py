"""`spanwatch send`."""

import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch_services.cli.inputs import progress, reads, refuse
from spanwatch_services.cli.options import TopicArgument, with_settings
from spanwatch_services.settings.groups.topics import TopicSettings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal.display import counted, note

if TYPE_CHECKING:
    from spanwatch.formats import FileBatch, ReadOptions
    from spanwatch_services.kafka.delivery import Sender


_KINDS: dict[str | None, Any] = {"training": "training", "test": "unlabeled", "documents": "documents"}
_RECORD_OVERHEAD_BYTES = 100


@with_settings(TopicSettings, "raw", "delivery", "offset_reset")
@reads("training", "unlabeled", "documents")
def send(
    settings: Settings,
    reading: "ReadOptions",
    topic: TopicArgument,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Plain or .gz; - is standard input.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=0.001, metavar="NUMBER", help="Send this many records a second.")
    ] = None,
    now: Annotated[
        bool, typer.Option("--now", help="Give documents without a time the present one.")
    ] = False,
    retract: Annotated[
        bool, typer.Option("--retract", help="Take back these training records, which were sent earlier.")
    ] = False,
    dead_letters: Annotated[
        bool, typer.Option("--dead-letters", help="Send this topic's dead letters again, each once.")
    ] = False,
) -> None:
    """Produce files to a topic. Files are checked first, so that a bad line sends nothing.

    The input options describe the files; messages get the fields that the settings name.
    Lines go unchanged to a topic that is not a training, test or documents topic.

    Example: spanwatch send training examples.jsonl
    """
    from spanwatch_services.kafka.cluster import Cluster
    from spanwatch_services.kafka.delivery import Sender
    from spanwatch_services.kafka.replay import replay

    if bool(files) == dead_letters:
        raise SpanwatchError("give either files to send (- is standard input) or --dead-letters")
    if retract and (dead_letters or settings.role(topic) != "training"):
        raise SpanwatchError("--retract is for files that were sent to the training topic")
    if len(settings.listed(topic)) != 1:
        raise SpanwatchError(f"{settings.topic(topic)} stands for several topics; name the one to send to")
    cluster, name = Cluster(settings), settings.topic(topic)
    if not files:
        return note(f"sent {replay(cluster, name):,} dead letters back to {name}")
    if now:
        reading["default_time"] = 0.0
    sender = Sender(cluster, [name])
    arguments = (settings, topic, files, reading, retract, sender.max_message_bytes - _RECORD_OVERHEAD_BYTES)
    if reading["on_bad"] is None and all(map(os.path.isfile, files)):
        try:
            for _ in _messages(*arguments, title="Checking"):
                pass
        except SpanwatchError as error:
            raise SpanwatchError(f"{error} (nothing was sent)") from None
    # Order matters to training: a retraction must follow its record, and a window forgets the oldest.
    partition = 0 if settings.role(topic) == "training" else -1
    count = _produce(sender, name, partition, _messages(*arguments, title="Sending"), rate)
    return note(f"sent {counted(count, 'record')} to {name}")


def _produce(
    sender: "Sender", topic: str, partition: int, batches: Iterator[list[bytes]], rate: float | None
) -> int:
    count, began = 0, time.monotonic()
    try:
        for values in batches:
            for value in values:
                if rate and (early := began + count / rate - time.monotonic()) > 0:
                    time.sleep(early)
                sender.produce(topic, value, partition=partition)
                count += 1
            sender.poll()
    except SpanwatchError as error:
        sender.flush()
        raise SpanwatchError(f"{error} ({count:,} earlier records were sent)") from None
    except KeyboardInterrupt:
        sender.flush()
        note(f"interrupted after sending {counted(count, 'record')}")
        raise
    sender.flush()
    return count


def _messages(
    settings: Settings,
    topic: str,
    files: list[str],
    reading: "ReadOptions",
    retract: bool,
    limit: int,
    title: str,
) -> Iterator[list[bytes]]:
    from msgspec.structs import replace

    from spanwatch.formats import read_batches
    from spanwatch.parsing.parser import encode

    kind, fields = _KINDS.get(settings.role(topic)), settings.input_fields()
    problem = f"the record is over the {limit:,} bytes that the topic takes (max.message.bytes)"
    too_large = BadRecord("too_large", problem)
    source = read_batches(files, kind, **reading) if kind else _lines(topic, files, reading)
    with progress(source, files, title) as batches:
        for batch in batches:
            if kind == "documents" and "default_time" in reading:
                for document in batch.records:
                    document.time = document.time or time.time()
            records, unfit = batch.records, {}
            if retract:
                twice = BadRecord("cannot_retract", "the record is a retraction, which --retract can't undo")
                unfit = {index: twice for index, record in enumerate(records) if record.retract}
                records = [replace(record, retract=True) for record in records]
            values = [encode(record, fields) for record in records] if kind else records
            unfit |= {index: too_large for index, value in enumerate(values) if len(value) > limit}
            for index in sorted(unfit):
                refuse(batch, index, unfit[index], reading)
            yield [value for index, value in enumerate(values) if index not in unfit]


def _lines(topic: str, files: list[str], reading: "ReadOptions") -> Iterator["FileBatch"]:
    """The lines as they are. A file whose lines are not its records, such as a table, is refused."""
    from spanwatch.formats import FileBatch
    from spanwatch.formats.choosing import choose
    from spanwatch.formats.items import Request
    from spanwatch.formats.stream import opened

    asked = reading["format"] and reading["format"].lower()
    for path in files:
        with opened(path, reading["encoding"]) as source:
            found = choose(source, Request("unlabeled", reading["fields"]), asked)
            if found not in ("jsonl", "lines"):
                raise SpanwatchError(
                    f"{source.name} has the format {found}, but {topic} would get its lines as they are. To"
                    f" send its records, use `send test FILE --test-topic {topic}`, or the same with"
                    " training or documents. To send its lines, give --format lines"
                )
            for numbers, lines in source.filled_blocks():
                yield FileBatch(source.name, numbers, lines, source.bytes_read)
