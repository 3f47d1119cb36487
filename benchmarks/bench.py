"""What every section is given: the options, the data and a scratch folder."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.cluster import Servers, running_servers
from benchmarks.data import baskets, texts
from benchmarks.data.records import LabeledSet, Records, messages, strings, write_lines
from benchmarks.measure import sample_of
from benchmarks.peers import crf
from benchmarks.peers.nearest import NearestNeighbor
from spanwatch import Model
from spanwatch.formats import read_training
from spanwatch.labeling.evaluation import score
from spanwatch.records import TrainingRecord

_SAMPLE_RECORDS = 10


@dataclass
class Bench:
    data: Path | None
    only: Sequence[str]  # Names of sets; all if empty.
    runs: int
    cache: Path
    figures: Path | None
    scratch: Path
    cleanup: ExitStack

    @cached_property
    def servers(self) -> Servers:
        return self.cleanup.enter_context(running_servers(self.scratch))

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only

    @cached_property
    def sets(self) -> list[LabeledSet]:
        """The labeled sets, texts first."""
        if self.data:
            folders = [folder for folder in sorted(self.data.glob("spans/*/")) if self.wants(folder.name)]
            found = [
                LabeledSet(f.name, *(_read(f / f"{p}.jsonl") for p in ("train", "test"))) for f in folders
            ]
            return sorted(found, key=lambda data: not data.is_text)
        streams = {"orders": texts.orders(), "logs": texts.logs(), "mstream1": mstream1()}
        return [LabeledSet(n, take(s, 3_000), take(s, 1_000)) for n, s in streams.items() if self.wants(n)]

    @property
    def text_sets(self) -> list[LabeledSet]:
        return [data for data in self.sets if data.is_text]

    def document_sets(self) -> Iterator[tuple[str, list[bytes]]]:
        """Names, and messages in time order."""
        if self.data:
            for path in sorted(self.data.glob("events/*/documents.jsonl.gz")):
                if self.wants(path.parent.name):
                    yield path.parent.name, gzip.decompress(path.read_bytes()).splitlines()
            return
        for name, count, words_each in (("short", 100_000, 15), ("long", 6_000, 250)):
            if self.wants(name):
                yield name, texts.documents(count, words_each, days=30)

    def file(self, name: str, lines: Iterable[bytes]) -> Path:
        """A scratch file, with the sample beside it that `command_cost` needs."""
        lines = list(lines)
        write_lines(sample_of(self.scratch / name), lines[:_SAMPLE_RECORDS])
        return write_lines(self.scratch / name, lines)

    def records_file(self, name: str, records: Records, labeled: bool) -> Path:
        return self.file(f"{name}.jsonl", messages(records, labeled))

    def saved(self, model: Model) -> Path:
        model.save(path := self.scratch / "saved.model")
        return path

    def batch_crf(self, data: LabeledSet) -> crf.Crf:
        return crf.batch_trained(data.train, crf.scheme_for(data), self.cache)

    def in_turn(self, *measurements: Callable[[], Any]) -> list[list[Any]]:
        """Each measurement's results. They take turns, so that a busy spell hits all alike."""
        rounds = [[measure() for measure in measurements] for _ in range(self.runs)]
        return list(map(list, zip(*rounds, strict=True)))


def mstream1() -> Iterator[TrainingRecord]:
    return baskets.embedded_strings(*baskets.STREAMS["mstream1"])


def orders(train: int = 3_000, test: int = 5_000) -> LabeledSet:
    stream = texts.orders()
    return LabeledSet("orders", take(stream, train), take(stream, test))


def take(records: Iterator[TrainingRecord], count: int) -> list[TrainingRecord]:
    return list(islice(records, count))


def trained(data: LabeledSet, paper: bool = False) -> Model:
    model = Model(tokens=data.tokens, paper=paper)
    model.learn_batch(data.train)
    return model


def scores(labeler: Model | crf.Crf | NearestNeighbor, test: Records) -> dict[str, Any]:
    return score((record.spans for record in test), labeler.label_batch(strings(test)))


def _read(path: Path) -> list[TrainingRecord]:
    return list(read_training(path))
