"""Records of several topics meet in one labeled topic, where a stream tells them apart."""

from collections.abc import Iterable, Iterator, Sequence

from confluent_kafka import Message

from spanwatch.parsing import json_object


def with_topic_as_stream(lines: Iterable[bytes], sources: Sequence[Message], field: str) -> Iterator[bytes]:
    """Each JSON object, with its source's topic in `field` unless that has a value."""
    opening, last_key = b'{%b:"' % json_object.encode(field), field.rpartition(".")[2].encode() + b'"'
    for line, source in zip(lines, sources, strict=True):
        topic = source.topic() or ""
        # Most lines can't have the key, and so needn't be parsed. A topic's name needs no escapes.
        if last_key not in line and b"\\u" not in line:
            yield b'%b%b",%b' % (opening, topic.encode(), line[1:])
            continue
        record = json_object.members(line)
        stream = json_object.find(record, field)
        has_stream = stream is not None and bytes(stream) not in (b"null", b'""')
        yield line if has_stream else json_object.encode(record | {field: topic})
