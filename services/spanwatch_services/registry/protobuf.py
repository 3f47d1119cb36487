"""From a Protobuf payload to a row. Fields keep their names as the .proto file spells them."""

import base64
import re
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.extras import import_extra
from spanwatch.parsing.codecs import Row
from spanwatch_services.registry.client import Schema

import_extra("grpc_tools", "protobuf", "Protobuf")

from google.protobuf import descriptor_pool, json_format, message_factory  # noqa: E402
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet  # noqa: E402
from google.protobuf.message import DecodeError  # noqa: E402

Files = dict[str, FileDescriptorProto]
"""By name. Each file comes after those that it imports."""

_ROOT = "spanwatch-root.proto"
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)""")
# A schema can import these with no reference.
_BUILT_IN = re.compile(r"(google/(protobuf|type)|confluent(/types?)?)/\w+\.proto")
_AS_JSON = {
    f"google.protobuf.{name}"
    for name in ("Timestamp", "Duration", "FieldMask", "Struct", "Value", "ListValue")
}


class ProtobufDecoder:
    def __init__(self, schema: Schema) -> None:
        """Raises ValueError if the schema can't be used."""
        files: Files = {}
        pool = descriptor_pool.DescriptorPool()
        try:
            _add_file(_ROOT, schema, files)
            for file in files.values():
                pool.Add(file)
        except (TypeError, ImportError, DecodeError) as error:
            raise ValueError(f"it is not valid Protobuf ({error})") from None
        self._pool, self._root = pool, files[_ROOT]
        self._classes: dict[tuple[int, ...], Any] = {}
        self._converters: dict[str, Callable[[Any], Any]] = {}

    def decode(self, payload: bytes) -> Any:
        """The payload starts with the indexes that lead to its message type within the file."""
        try:
            indexes, start = _indexes(payload)
            message = (self._classes.get(indexes) or self._find_class(indexes)).FromString(payload[start:])
            return self._converter(message.DESCRIPTOR)(message)
        except (DecodeError, json_format.Error, IndexError, ValueError) as error:  # It may quote the record.
            problem = f"the record does not fit the Protobuf schema that it names ({type(error).__name__})"
            raise BadRecord("invalid_protobuf", problem) from None

    def _find_class(self, indexes: tuple[int, ...]) -> Any:
        names, types = [self._root.package], self._root.message_type
        for index in indexes:
            names.append(types[index].name)
            types = types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(names).lstrip("."))
        self._classes[indexes] = message_factory.GetMessageClass(descriptor)
        return self._classes[indexes]

    def _converter(self, descriptor: Any) -> Callable[[Any], Any]:
        """Unlike `MessageToDict`, it leaves 64-bit integers as numbers, so that they can be times."""
        if (name := descriptor.full_name) in self._converters:
            return self._converters[name]
        if name in _AS_JSON:
            return json_format.MessageToDict
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return lambda message: message.value
        fields: list[tuple[str, bool, Callable[[Any], Any]]] = []

        def convert(message: Any) -> Row:
            return {
                key: value_of(getattr(message, key))
                for key, has_presence, value_of in fields
                if not has_presence or message.HasField(key)
            }

        self._converters[name] = convert  # Before its fields are, since one may have this very type.
        fields += [(each.name, each.has_presence, self._field_converter(each)) for each in descriptor.fields]
        return convert

    def _field_converter(self, field: Any) -> Callable[[Any], Any]:
        if field.message_type and field.message_type.GetOptions().map_entry:
            value_of = self._item_converter(field.message_type.fields_by_name["value"])
            return lambda entries: {str(key): value_of(value) for key, value in entries.items()}
        item_of = self._item_converter(field)
        return (lambda items: list(map(item_of, items))) if field.is_repeated else item_of

    def _item_converter(self, field: Any) -> Callable[[Any], Any]:
        if field.message_type:
            return self._converter(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in field.enum_type.values}
            return lambda number: names.get(number, number)
        return lambda value: value


def _indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """A count and then the indexes, each a zigzag varint; and where they end. A count of 0 means (0,)."""
    count, at = _varint(payload, 0)
    indexes = []
    for _ in range(count):
        index, at = _varint(payload, at)
        indexes.append(index)
    return tuple(indexes) or (0,), at


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    zigzag = 0
    for size, byte in enumerate(payload[at : at + 5], 1):
        zigzag |= (byte & 0x7F) << 7 * (size - 1)
        if byte < 0x80 and zigzag % 2 == 0:
            return zigzag // 2, at + size
        if byte < 0x80:
            break
    raise ValueError("not a varint of 0 or more")


def _add_file(name: str, schema: Schema, files: Files) -> None:
    """A registry gives a schema as a .proto file, or as a descriptor in base64 if it got one so."""
    for imported, reference in schema.references.items():
        if imported not in files:
            _add_file(imported, reference, files)
    if re.fullmatch(r"[A-Za-z0-9+/=]+", schema.text):
        file = FileDescriptorProto.FromString(base64.b64decode(schema.text))
        _add_built_ins(list(file.dependency), files)
    else:
        _add_built_ins(_IMPORT.findall(schema.text), files)
        file = _compile(schema.text, files)
    file.name = name
    files[name] = file


def _add_built_ins(names: list[str], files: Files) -> None:
    for name in filter(_BUILT_IN.fullmatch, names):
        if name not in files:
            package = "confluent_kafka.schema_registry." if name.startswith("confluent") else ""
            module = import_module(f"{package}{name.removesuffix('.proto').replace('/', '.')}_pb2")
            file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
            _add_built_ins(list(file.dependency), files)
            files[name] = file


def _compile(text: str, imports: Files) -> FileDescriptorProto:
    """In a process of its own, since protoc reports errors only on standard error."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / _ROOT).write_text(text, "utf-8")
        (folder / "in").write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout", _ROOT]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode and ".proto:" in done.stderr:
            raise ValueError(f"it is not valid Protobuf ({done.stderr.splitlines()[0]})")
        if done.returncode:  # The fault is this machine's, so the records must not become dead letters.
            raise SpanwatchError(f"can't run protoc on a schema: {done.stderr[-300:] or done.returncode}")
        return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
