"""Compares what the services wrote with what the library makes of the same records, with no fault at all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import msgspec

from dev.faults.harness import DETECTOR, Harness
from dev.faults.load import AVRO, LOGS, PAYMENTS, PER_TICK
from dev.faults.worker import SNAPSHOTS
from dev.features import LOG_RECORDS, MASK_KEY
from spanwatch.errors import BadModel
from spanwatch.events import detect_events
from spanwatch.labeling import Model
from spanwatch.masking import Masker
from spanwatch.parsing.parser import Parser
from spanwatch_services.kafka.dead_letters import explanation_of
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.model_store.template_store import TemplateStore
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.codecs import input_codec, output_codec


class Audit:
    """It can be repeated as a run goes on, and then learns and labels only what is new."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._load = harness, harness.load
        self._new_model = harness.features.new_model
        self._snapshots_model, self._counts_model = self._new_model(), self._new_model()
        self._avro = Settings(name="rig", schema_registry=harness.features.registry.url, output_format="avro")
        self._labeled: set[str] = set()  # The ids of the outputs that earlier audits have labeled again.
        self.totals: dict[str, int] = {}

    def problems(self) -> list[str]:
        return [
            *self._outputs(),
            *self._counts(),
            *self._log_records(),
            *self._alerts(),
            *self._dead_letters(),
        ]

    def _outputs(self) -> Iterator[str]:
        """Each snapshot is made again from the records that it says it has learned, and labels again."""
        outputs = self._records("labeled")
        sent = self._load.good["test"] + self._load.good[AVRO]
        yield from _differences("outputs", [r["id"] for r in outputs], [r["id"] for r in sent])
        by_snapshot = defaultdict(list)
        for output in outputs:
            if output["snapshot"] != self._harness.pinned.get(output["id"], output["snapshot"]):
                yield f"pins: {output['id']} is not labeled by the pinned snapshot"
            if output["id"] not in self._labeled:
                by_snapshot[output["snapshot"]].append(output)
        self._labeled = {output["id"] for output in outputs}
        self.totals |= {"labeled records": len(outputs), "snapshots": len({o["snapshot"] for o in outputs})}
        published = dict(map(str.split, (self._harness.traps / SNAPSHOTS).read_text().splitlines()))
        for name in sorted(by_snapshot, key=lambda name: int(published[name])):
            if self._snapshots_model.records > int(published[name]):
                self._snapshots_model = self._new_model()
            snapshot = self._taught(self._snapshots_model, int(published[name])).snapshot()
            if snapshot.id != name:
                yield f"snapshots: {name} is not the model of the first {published[name]} records"
                continue
            right = snapshot.label_batch([output["text"] for output in by_snapshot[name]])
            for output, spans in zip(by_snapshot[name], right, strict=True):
                if output["spans"] != msgspec.to_builtins(spans):
                    yield f"spans: {output['id']} is not labeled as snapshot {name} labels it"

    def _counts(self) -> Iterator[str]:
        right = self._taught(self._counts_model, len(self._load.good["training"]))
        self.totals["training records"] = right.records
        try:
            stored = StateStore(self._harness.storage).read()
        except BadModel as error:
            yield f"counts: {error}"
            return
        if stored is None or stored.counts_digest() != right.counts_digest():
            yield f"counts: those of {stored and stored.records} records differ from those of {right.records}"
        elif stored.snapshot().id != right.snapshot().id:
            yield "counts: the counts are right, but not the corrections"

    def _log_records(self) -> Iterator[str]:
        """Each entry is masked as the library masks it, and those of one statement have one template."""
        messages, sent = self._harness.rig.messages(LOG_RECORDS), self._load.good[LOGS]
        records = [(message.key(), msgspec.json.decode(message.value() or b"")) for message in messages]
        keys = [entry["id"].encode() for entry in sent]
        masked = Masker(key=MASK_KEY).mask_batch([entry["text"] for entry in sent])
        found = [(key, record["text"]) for key, record in records]
        yield from _differences("log records", found, list(zip(keys, masked, strict=True)))
        statements, ids = (
            {key: entry["statement"] for key, entry in zip(keys, sent, strict=True)},
            defaultdict(set),
        )
        for key, record in records:
            ids[statements.get(key)].add(record["template_id"])
        self.totals |= {"log records": len(records), "log templates": len(set().union(*ids.values()))}
        if split := [each for each in ids.keys() - self._harness.unshared if len(ids[each]) > 1]:
            yield f"templates: {len(split)} statements have several, such as statement {split[0]}"
        if self.totals["log templates"] < len(ids):
            yield "templates: some statements share one"
        stored = TemplateStore(Storage(replace(self._harness.rig.settings, name="rig.logs"))).read_all()
        if "example.com" in repr((records, stored)):
            yield "masks: an e-mail address is in a log record or in a template"

    def _alerts(self) -> Iterator[str]:
        documents = self._load.good["documents"] + [
            each | {"stream": PAYMENTS} for each in self._load.good[PAYMENTS]
        ]
        alerts = list(detect_events(documents, redact=True, **DETECTOR))
        right = list(output_codec(self._avro, "events").encode(map(msgspec.json.encode, alerts)))
        found = [message.value() for message in self._harness.rig.messages("events")]
        self.totals |= {"documents": len(documents), "alerts": len(found)}
        self.totals |= Counter(f"of kind {alert.kind}" for alert in alerts)
        yield from _differences("alerts", found, right)
        if found != right and Counter(found) == Counter(right):
            yield "alerts: they are out of order"

    def _dead_letters(self) -> Iterator[str]:
        keys = defaultdict(list)
        origins: Counter[tuple[Any, ...]] = Counter()
        for letter in self._harness.rig.messages("dead-letters"):
            facts = explanation_of(letter)
            if facts["service"] == "trainer":  # A replayed record that is still bad makes a new letter.
                origins[letter.key(), facts["partition"], facts["offset"], facts["timestamp"]] += 1
            keys[facts["topic"]].append(facts["timestamp"].encode() if "omitted" in facts else letter.key())
        self.totals["dead letters"] = sum(map(len, keys.values()))
        yield from _differences("dead letters of the trainer", list(origins.elements()), list(origins))
        training = self._harness.rig.settings.topic("training")
        keys[training] = list(set(keys[training]))
        for role in PER_TICK:
            topic = self._harness.rig.settings.topic(role)
            yield from _differences(f"dead letters of {topic}", keys[topic], self._load.bad[role])

    def _taught(self, model: Model, records: int) -> Model:
        lessons = self._load.good["training"][model.records : records]
        model.learn_batch(list(map(Parser().training, map(msgspec.json.encode, lessons))))
        return model

    def _records(self, role: str) -> list[dict[str, Any]]:
        values = [message.value() for message in self._harness.rig.messages(role)]
        return cast(list[dict[str, Any]], input_codec(self._avro, role).decode(values))


def _differences(what: str, found: list[Any], right: list[Any]) -> Iterator[str]:
    if missing := Counter(right) - Counter(found):
        yield f"{what}: {missing.total()} missing, such as {next(iter(missing))!r:.300}"
    if extra := Counter(found) - Counter(right):
        yield f"{what}: {extra.total()} repeated or wrong, such as {next(iter(extra))!r:.300}"
