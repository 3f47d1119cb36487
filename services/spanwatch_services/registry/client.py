"""Confluent's Schema Registry client, with our settings and our errors."""

import re
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

from spanwatch.errors import SpanwatchError
from spanwatch.extras import import_extra
from spanwatch_services.calls import Call
from spanwatch_services.errors import RegistryOutage
from spanwatch_services.settings.groups.connection import ConnectionSettings

_NO_SCHEMA = 40403  # The registry's own error code.
_ABSENT = 40401, 40402, _NO_SCHEMA  # With those for no subject and no version.
_FORBIDDEN, _INCOMPATIBLE, _INVALID = 403, 409, 422  # HTTP's.
_NUMERIC_PROPERTY = re.compile(r"timeout|retries|cache\.")


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON.
    text: str
    references: dict[str, "Schema"]  # The schemas that it uses, by the name under which it does.


class Registry:
    """Any failure to get an answer is a `RegistryOutage`, a refusal of our credentials too."""

    def __init__(self, settings: ConnectionSettings) -> None:
        assert settings.schema_registry is not None
        self._library = import_extra("confluent_kafka.schema_registry", "registry", "schema_registry")
        self.address = re.sub(r"://[^,]*@", "://", settings.schema_registry)
        config = {"url": settings.schema_registry, "timeout": settings.connect_timeout, "max.retries": 0}
        try:
            for key, value in settings.registry_properties.items():
                config[key] = float(value) if _NUMERIC_PROPERTY.search(key) else value
            self._connect = partial(self._library.SchemaRegistryClient, config)
            self._client = self._connect()
        except (ValueError, TypeError, OSError) as error:
            raise SpanwatchError(
                f"can't make a Schema Registry client: {error}; check registry_properties"
            ) from None
        # The client's timeout is for each read, so an answer that trickles in would outlast it.
        attempts = len(settings.schema_registry.split(",")) * (1 + float(str(config["max.retries"])))
        self._seconds = float(str(config["timeout"])) * attempts + 1

    def subjects(self) -> list[str] | None:
        """None if this user may not list them."""
        return self._ask("list its subjects", methodcaller("get_subjects"), none_on=(_FORBIDDEN,))

    def schema(self, key: int | str) -> Schema | None:
        """The schema with this id or GUID. None if a registry that is in working order has none."""
        get = methodcaller("get_schema" if isinstance(key, int) else "get_schema_by_guid", key)
        if found := self._ask(
            f"give schema {key}", lambda client: _whole(get(client)), none_on=(_NO_SCHEMA,)
        ):
            return self._with_references(found, {})
        if self.subjects() == []:
            raise RegistryOutage(
                f"Schema Registry at {self.address} has no schemas at all, and a record needs schema {key};"
                " restore the registry, or check schema_registry",
                retry=partial(self.schema, key),
            )
        return None

    def find(self, subject: str, avro: str) -> int | None:
        """The id of this Avro schema, if the subject has it."""
        look_up = methodcaller("lookup_schema", subject, self._library.Schema(avro, "AVRO"))
        found = self._ask(f"search the subject {subject}", look_up, none_on=_ABSENT)
        return found.schema_id if found else None

    def accepts(self, subject: str, avro: str) -> bool:
        """Whether the subject's rules of compatibility allow this Avro schema."""
        test = methodcaller("test_compatibility", subject, self._library.Schema(avro, "AVRO"))
        return self._ask(f"test a schema for {subject}", test, none_on=_ABSENT) is not False

    def register(self, subject: str, avro: str) -> int:
        """The id of this Avro schema. If someone has registered it already, the right to read is enough."""
        if (schema_id := self.find(subject, avro)) is None:
            add = methodcaller("register_schema", subject, self._library.Schema(avro, "AVRO"))
            schema_id = self._ask(f"add a schema to {subject}", add, none_on=(_INCOMPATIBLE, _INVALID))
        if schema_id is None:
            raise SpanwatchError(incompatible(subject))
        return schema_id

    def _with_references(self, found: Any, seen: dict[tuple[str, int], Schema]) -> Schema:
        references = {}
        for each in found.references or ():
            if (key := (each.subject, each.version)) not in seen:
                get = methodcaller("get_version", *key, deleted=True)
                version = self._ask(f"give version {each.version} of {each.subject}", get)
                seen[key] = self._with_references(version.schema, seen)
            references[each.name] = seen[key]
        return Schema(found.schema_type or "AVRO", found.schema_str, references)

    def _ask(self, doing: str, request: Callable[[Any], Any], none_on: tuple[int, ...] = ()) -> Any:
        """`none_on` are HTTP's or the registry's codes for the refusals that are answers."""
        try:
            return self._in_time(request)
        except self._library.SchemaRegistryError as error:
            if error.error_code in none_on or error.http_status_code in none_on:
                return None
            cause = f"HTTP {error.http_status_code}: {error.error_message}"
        except Exception as error:  # The client passes on whatever HTTP, TLS, OAuth and JSON libraries raise.
            cause = str(error) or type(error).__name__
        self._client.clear_caches()  # It may have kept an answer that was no schema.
        raise RegistryOutage(
            f"Schema Registry at {self.address} did not {doing} ({' '.join(cause.split())[:300]});"
            " check schema_registry, the credentials, and that it is running",
            retry=partial(self._ask, doing, request, none_on),
        )

    def _in_time(self, request: Callable[[Any], Any]) -> Any:
        call = Call(partial(request, self._client))
        call.join(self._seconds)
        if not call.is_alive():
            return call.result()
        Call(self._client.close)  # That ends the request which is left behind.
        self._client = self._connect()
        raise TimeoutError(f"its answer took over {self._seconds:g} s")


def _whole(found: Any) -> Any:
    if not isinstance(found.schema_str, str):
        raise ValueError("its answer holds no schema")
    return found


def incompatible(subject: str) -> str:
    return f"the subject {subject} has a schema that ours is not compatible with; write to another topic"
