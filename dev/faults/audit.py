"""Compares what the services wrote with what the library makes of the same records, with no fault at all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from dev.faults.harness import DETECTOR, Harness
from dev.faults.load import INPUTS
from dev.faults.worker import SNAPSHOTS
from spanwatch.errors import BadModel
from spanwatch.events import detect_events
from spanwatch.labeling import Model
from spanwatch.parsing.parser import Parser
from spanwatch_services.kafka.dead_letters import explanation_of
from spanwatch_services.model_store.state_store import StateStore


class Audit:
    """It can be repeated as a run goes on, and then learns and labels only what is new."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._load = harness, harness.load
        self._snapshots_model, self._counts_model = Model(), Model()
        self._labeled: set[str] = set()  # The ids of the outputs that earlier audits have labeled again.
        self.totals: dict[str, int] = {}

    def problems(self) -> list[str]:
        return [*self._outputs(), *self._counts(), *self._alerts(), *self._dead_letters()]

    def _outputs(self) -> Iterator[str]:
        """Each snapshot is made again from the records that it says it has learned, and labels again."""
        outputs = self._records("labeled")
        yield from _differences(
            "outputs", [r["id"] for r in outputs], [r["id"] for r in self._load.good["test"]]
        )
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
                self._snapshots_model = Model()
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

    def _alerts(self) -> Iterator[str]:
        documents = self._load.good["documents"]
        right = [msgspec.json.encode(alert) for alert in detect_events(documents, **DETECTOR)]
        found = [message.value() for message in self._harness.rig.messages("events")]
        self.totals |= {"documents": len(documents), "alerts": len(found)}
        yield from _differences("alerts", found, right)
        if found != right and Counter(found) == Counter(right):
            yield "alerts: they are out of order"

    def _dead_letters(self) -> Iterator[str]:
        keys = defaultdict(list)
        for letter in self._harness.rig.messages("dead-letters"):
            keys[explanation_of(letter)["service"]].append(letter.key())
        self.totals["dead letters"] = sum(map(len, keys.values()))
        keys["trainer"] = list(set(keys["trainer"]))  # These are promised at least once.
        for service, role in INPUTS.items():
            yield from _differences(f"dead letters of the {service}", keys[service], self._load.bad[role])

    def _taught(self, model: Model, records: int) -> Model:
        lessons = self._load.good["training"][model.records : records]
        model.learn_batch(list(map(Parser().training, map(msgspec.json.encode, lessons))))
        return model

    def _records(self, role: str) -> list[dict[str, Any]]:
        return [msgspec.json.decode(message.value() or b"") for message in self._harness.rig.messages(role)]


def _differences(what: str, found: list[Any], right: list[Any]) -> Iterator[str]:
    if missing := Counter(right) - Counter(found):
        yield f"{what}: {missing.total()} missing, such as {next(iter(missing))!r:.300}"
    if extra := Counter(found) - Counter(right):
        yield f"{what}: {extra.total()} repeated or wrong, such as {next(iter(extra))!r:.300}"
