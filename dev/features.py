"""The workers of the soak and the fault harness, with the optional features on, and records that use them.

trainer      a word list and a rule
classifier   two input topics, the second in Avro; writes Avro
logs         a classifier of its own name, which masks log entries with pseudonyms and shares their templates
detector     two input topics, of which the second names its stream; redacts; writes Avro
"""

import random
from collections.abc import Mapping
from typing import Any, Literal

from dev.mock_registry import MockRegistry, avro_payload
from dev.rig import Rig
from spanwatch.labeling import Model
from spanwatch_services.kafka import topics
from spanwatch_services.local.workers import Worker

# By topic role, or else by name. They suit a rig of the default name.
INPUTS = {"trainer": "training", "classifier": "test", "detector": "documents", "logs": "rig.logs.test"}
SECOND_INPUTS = {"classifier": "rig.avro", "detector": "rig.payments"}
GROUPS = {service: service for service in INPUTS} | {"logs": "logs.classifier"}
LOG_RECORDS = "rig.logs.labeled"
MASK_KEY = "a key that guards nothing"

Incident = Literal["one region", "slow", "silent"]

_WORDS, _RULE = ["kettle", "desk lamp", "yoga mat", "rain jacket"], ("order", "SO[0-9]{5,6}")
_REGIONS = "north south east west coast hills islands plains lakes valley".split()  # noqa: SIM905
_FIELDS = [{"name": "id", "type": "string"}, {"name": "text", "type": "string"}]
_POST = {"type": "record", "name": "Post", "fields": _FIELDS}


class Features:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self.registry = rig.stack.enter_context(MockRegistry())
        self._header = self.registry.add(_POST)
        self._list, self._key = rig.directory / "products.txt", rig.directory / "mask.key"
        self._list.write_text("\n".join(_WORDS))
        self._key.write_text(MASK_KEY)
        for name in (INPUTS["logs"], LOG_RECORDS, *SECOND_INPUTS.values()):
            topics.create(rig.cluster, "test", partitions=2, name=name)

    def worker(self, service: str, settings: Mapping[str, object]) -> Worker:
        """Not yet started."""
        worker = self._rig.worker(GROUPS[service].removeprefix("logs."), {**self._of(service), **settings})
        worker.service = service
        return worker

    def new_model(self) -> Model:
        """As the trainer's begins."""
        return Model(lists=[("product", str(self._list))], rules=[_RULE])

    def as_avro(self, record: dict[str, Any]) -> bytes:
        """For the classifier's second topic."""
        return self._header + avro_payload(_POST, record)

    def _of(self, service: str) -> dict[str, object]:
        topic = self._rig.settings.topic
        if service == "trainer":
            return {"list": f"product={self._list}", "rule": "=".join(_RULE)}
        if service == "logs":
            masks = {"mask_without_model": True, "mask_key_file": self._key}
            shared = {"dead_letters_topic": topic("dead-letters"), "offsets_topic": topic("offsets")}
            return {"name": "rig.logs", "logs": True, **masks, **shared}
        inputs = {f"{INPUTS[service]}_topic": f"{topic(INPUTS[service])},{SECOND_INPUTS[service]}"}
        detection = {"redact": True, "topic_as_stream": True} if service == "detector" else {}
        return {"schema_registry": self.registry.url, "output_format": "avro", **inputs, **detection}


def letters(number: int) -> str:
    """A word for each number."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def log_entries(statement: int, count: int, chance: random.Random) -> list[str]:
    """Entries of one template, which its second entry widens. Each has personal data."""
    words = " ".join(letters(statement) + ending for ending in ("ka", "lo", "mi", "nu"))
    return [
        f"2024-03-07 09:05:00 INFO [api] {words} {letters(number)}.img for user{chance.getrandbits(20)}"
        f"@example.com from 10.0.{chance.randrange(256)}.7 in {chance.randrange(900)} ms"
        for number in range(count)
    ]


def payments(
    start: float, seconds: float, count: int, incident: Incident | None, chance: random.Random
) -> list[dict[str, Any]]:
    """Documents with spans and no stream, for the detector's second topic."""
    documents = []
    for number in range(0 if incident == "silent" else count):
        region = _REGIONS[0 if incident == "one region" else chance.randrange(len(_REGIONS))]
        latency = chance.randrange(40, 70) * (30 if incident == "slow" else 1)
        text = f"{region} took {latency} ms"
        spans = [
            {"start": 0, "end": len(region), "label": "region"},
            {"start": len(f"{region} took "), "end": len(text) - len(" ms"), "label": "latency"},
        ]
        time = int(start + seconds * number / count)
        documents.append({"time": time, "text": text, "template": "<*> took <*> ms", "spans": spans})
    return documents
