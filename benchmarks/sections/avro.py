"""A classifier's throughput on Avro, with a real Kafka and Schema Registry."""

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO

import fastavro

from benchmarks.bench import Bench, take, trained
from benchmarks.cluster import Deployment, wait_for
from benchmarks.data import texts
from benchmarks.data.records import LabeledSet
from benchmarks.measure import header, row, spread
from benchmarks.sections.services import loop_rate, share, work_off
from dev.registry_server import RegistryServer
from spanwatch_services.registry.client import Registry
from spanwatch_services.settings.settings import Settings

_BACKLOG = 150_000
_FIELDS = {"id": "long", "time": "long", "stream": "string", "text": "string"}
_SCHEMA = {"type": "record", "name": "Order", "fields": [{"name": k, "type": v} for k, v in _FIELDS.items()]}


def avro_classifier(bench: Bench) -> None:
    """A classifier that reads Avro, beside a bare loop that decodes and copies it."""
    stream, schema = texts.orders(), fastavro.parse_schema(_SCHEMA)
    model = bench.saved(trained(LabeledSet("orders", take(stream, 3_000), [])))

    def decoded(value: bytes) -> bytes:
        fastavro.schemaless_reader(BytesIO(value[5:]), schema)
        return value

    with (
        RegistryServer(bench.scratch) as registry,
        Deployment(bench.servers) as plain,
        Deployment(bench.servers) as to_json,
        Deployment(bench.servers) as to_avro,
    ):
        schema_id = Registry(Settings(schema_registry=registry.url)).register("orders", json.dumps(_SCHEMA))
        backlog = []
        for number, record in enumerate(take(stream, _BACKLOG)):
            order = {"id": number, "time": 1_700_000_000 + number, "stream": "shop", "text": record.string}
            fastavro.schemaless_writer(payload := BytesIO(), schema, order)
            backlog.append(b"\0" + schema_id.to_bytes(4) + payload.getvalue())
        plain.send("test", backlog)

        def classifier(site: Deployment, output: str) -> Callable[[], float]:
            flags = ["--model", model, "--schema-registry", registry.url, "--output-format", output]
            workers = [site.start("classifier", *flags).wait_ready()]
            wait_for(workers, "spanwatch_active", 1)
            return lambda: work_off(site, workers, "test", backlog, lambda: None).cpu

        bare_loop = partial(loop_rate, plain, _BACKLOG, decoded)
        measurements = bare_loop, classifier(to_json, "json"), classifier(to_avro, "avro")
        for warm_up in measurements:
            warm_up()
        bare, *ours = bench.in_turn(*measurements)
    header(
        f"A backlog of {_BACKLOG:,} orders in Avro.", "", "Records per CPU second", "Share of the bare loop"
    )
    row("Bare loop that decodes and copies", spread(bare), "")
    for name, rates in zip(("JSON", "Avro"), ours, strict=True):
        row(f"One classifier that writes {name}", spread(rates), share(rates, bare))
