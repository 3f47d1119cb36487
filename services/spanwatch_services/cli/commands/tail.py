"""`spanwatch tail`."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import BadRecord
from spanwatch_services.cli.options import TopicArgument, with_settings
from spanwatch_services.settings.groups.topics import TopicSettings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal.display import colored_spans, console, harmless, write_output

if TYPE_CHECKING:
    from confluent_kafka import Message
    from rich.text import Text

    from spanwatch.parsing.codecs import Value


@with_settings(TopicSettings, "from")
def tail(
    settings: Settings,
    topic: TopicArgument,
    follow: Annotated[bool, typer.Option(help="Wait for more at the end of the topic.")] = True,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, metavar="N", help="Stop after this many.")
    ] = None,
) -> None:
    """Show a topic's committed records, one a line. It joins no group and moves no offset.

    Example: spanwatch tail labeled --from latest
    """
    from spanwatch.parsing.codecs import JsonCodec
    from spanwatch_services.worker.codecs import decode_messages, input_codec

    name, role = settings.topic(topic), settings.role(topic)
    # A stored frame starts with a zero, as the registry's header does.
    codec = JsonCodec() if role == "frames" else input_codec(settings, None)
    terminal = console() if sys.stdout.isatty() else None
    left = count or sys.maxsize
    for messages in _batches(settings, name, follow):
        if role == "dead-letters":
            lines = list(map(_dead_letter, messages[:left]))
        else:
            lines = list(map(_line, decode_messages(codec, messages[:left])))
        if terminal is not None:
            for each in lines:
                terminal.print(_readable(each, role, settings), soft_wrap=True)
        elif lines:
            write_output(b"\n".join(lines) + b"\n")
        if not (left := left - len(lines)):
            break


def _batches(settings: Settings, name: str, follow: bool) -> Iterator[list["Message"]]:
    from spanwatch_services.kafka.cluster import Cluster
    from spanwatch_services.kafka.reader import Reader
    from spanwatch_services.kafka.subscription import Subscription

    cluster, subscription = Cluster(settings), Subscription.of(settings, name)
    inputs = subscription.describe(cluster)
    with closing(Reader(cluster, "tail", subscription)) as reader:
        reader.seek(subscription.join({each.name: cluster.starts(each) for each in inputs.topics.values()}))
        if not follow:
            yield from reader.read_to(inputs.ends)
        while follow:
            yield reader.read(10_000)


def _line(value: "Value") -> bytes:
    from spanwatch.parsing.json_object import encode

    if isinstance(value, BadRecord):
        return encode({"reason": value.reason, "message": value.message})
    return value.replace(b"\r", b" ").replace(b"\n", b" ") if isinstance(value, bytes) else encode(value)


def _dead_letter(message: "Message") -> bytes:
    from spanwatch_services.kafka.dead_letters import explanation_of

    facts: dict[str, Any] = {
        name: int(fact) if name in ("partition", "offset", "timestamp") and fact.isdecimal() else fact
        for name, fact in explanation_of(message).items()
    }
    for name, part in (("key", message.key()), ("value", message.value())):
        facts[name] = None if part is None else part.decode(errors="backslashreplace")
    return json.dumps(facts, ensure_ascii=False).encode()


def _readable(line: bytes, role: str | None, settings: Settings) -> "Text | str":
    """An alert in words, a labeled record with its spans in color, and anything else as it is."""
    from spanwatch.parsing.parser import Parser
    from spanwatch_services.terminal.event_display import alert

    try:
        if role == "events":
            return alert(json.loads(line))
        record = Parser(settings.input_fields()).training(line)
        return colored_spans(record.string, record.spans)
    except (ValueError, LookupError, TypeError):  # Anyone can write to a topic.
        return harmless(line.decode(errors="backslashreplace"))
