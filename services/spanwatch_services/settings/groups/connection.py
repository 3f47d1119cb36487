"""Which servers to use, under which name, and how to log."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, setting

KAFKA_NAME = r"^[A-Za-z0-9._-]{1,200}$"
_SECRET_PROPERTY = re.compile(
    r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config|user\.info|auth\.token"
)
_URL_PASSWORD = re.compile(r"://[^:/]*:(.+)@|password=([^&]+)")
# The delivery guarantees rest on these.
_RESERVED_PROPERTIES = {
    "auto.offset.reset",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
    "transactional.id",
}


@dataclass(frozen=True, repr=False)
class ConnectionSettings(Group):
    title = "Connection"

    name: str = setting(
        "spanwatch",
        "Prefix of topics, groups and Redis keys, so that models can share a cluster.",
        pattern=KAFKA_NAME,
    )
    kafka: str = setting("localhost:9092", "Kafka brokers, as HOST:PORT with commas between.", min_length=1)
    redis: str = setting(
        "redis://localhost:6379/0",
        "Redis, as redis://USER:PASSWORD@HOST:PORT/DB, or rediss://... for TLS.",
    )
    librdkafka: dict[str, str | int | float | bool] = setting(
        {},
        "librdkafka properties for every Kafka client, such as those of SASL and TLS.",
        metavar="KEY=VALUE",
    )
    oauth_callback: str | None = setting(
        None,
        "MODULE:FUNCTION that returns (token, expiry in epoch seconds) for SASL OAUTHBEARER.",
        example="my_auth:token",
        pattern=r"^[\w.]+:[\w.]+$",
    )
    schema_registry: str | None = setting(
        None,
        "Schema Registry, as https://USER:PASSWORD@HOST, to read Avro, Protobuf and JSON Schema messages.",
        metavar="URL",
        example="http://localhost:8081",
        pattern="^https?://",
    )
    registry_properties: dict[str, str | int | float] = setting(
        {}, "Properties of Confluent's Schema Registry client, such as those of TLS.", metavar="KEY=VALUE"
    )
    connect_timeout: float = setting(10.0, "Seconds to wait for a server's answer.", gt=0, le=60)
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", "The least severe messages to log."
    )
    log_format: Literal["text", "json"] = setting("text", "Form of log lines.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if reserved := _RESERVED_PROPERTIES & self.librdkafka.keys():
            raise SpanwatchError(f"spanwatch sets the librdkafka property {min(reserved)} itself; remove it")

    def conceal(self, text: str) -> str:
        """`text` without any of the passwords and keys in these settings."""
        properties = [*self.librdkafka.items(), *self.registry_properties.items()]
        secrets = [str(value) for key, value in properties if _SECRET_PROPERTY.search(key)]
        secrets.append(str(self.registry_properties.get("basic.auth.user.info", "")).partition(":")[2])
        urls = [
            self.redis,
            *(self.schema_registry or "").split(","),
            self.registry_properties.get("proxy", ""),
        ]
        secrets += [
            password for url in urls for found in _URL_PASSWORD.findall(str(url)) for password in found
        ]
        for secret in sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text
