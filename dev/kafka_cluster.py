"""Several real Kafka brokers on loopback, each of them also a controller."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from dev.kafka_server import KafkaServer, new_cluster_id
from spanwatch_services.local.processes import Killable

# Three brokers must fit on a small machine, beside the workers.
FRUGAL = ("-Xmx256m", "-Xss512k", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
PROPERTIES = {
    "num.io.threads": 2,
    "num.network.threads": 1,
    "group.coordinator.threads": 1,
    "metadata.max.idle.interval.ms": 0,
    "replica.lag.time.max.ms": 8000,
    "controller.quorum.fetch.timeout.ms": 3000,
}


class KafkaCluster(Killable):
    def __init__(
        self, directory: Path, size: int = 3, properties: Mapping[str, object] | None = None
    ) -> None:
        shared = PROPERTIES | {
            "offsets.topic.replication.factor": size,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": size // 2 + 1,
        }
        cluster_id = new_cluster_id()
        self.brokers = {
            node: KafkaServer(
                directory / f"broker-{node}",
                shared | {"node.id": node} | dict(properties or {}),
                java_options=FRUGAL,
                cluster_id=cluster_id,
            )
            for node in range(1, size + 1)
        }
        voters = ",".join(f"{node}@{each.addresses['CONTROLLER']}" for node, each in self.brokers.items())
        for broker in self.brokers.values():
            broker.properties["controller.quorum.voters"] = voters
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def start(self) -> Self:
        """None comes up before a majority has been launched."""
        for broker in self.brokers.values():
            broker.format()
        for broker in self.brokers.values():
            broker.launch()
        for broker in self.brokers.values():
            broker.start()
        return self

    def kill(self) -> None:
        for broker in self.brokers.values():
            broker.kill()
