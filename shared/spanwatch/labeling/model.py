"""The model that users hold: learn, label, save, load."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from spanwatch.errors import BadModel, BadRecord
from spanwatch.labeling.counts.table import CELLS
from spanwatch.labeling.envelope import Content, require, seal, unsealed
from spanwatch.labeling.features.feature_templates import CHARACTER_PATHS, PAPER_PATHS, WORD_PATHS
from spanwatch.labeling.inference.inputs import RecordLike, SpanLike, checked_record, chunk_size
from spanwatch.labeling.inference.snapshot import Snapshot
from spanwatch.labeling.migrations import MODEL_MIGRATIONS
from spanwatch.labeling.options import Options, checked_options
from spanwatch.labeling.training.journal import (
    Bookmark,
    Entry,
    apply_entry,
    bookmark,
    changes_entry,
    whole_entry,
)
from spanwatch.labeling.training.learner import Generation
from spanwatch.labeling.training.summary import counts_digest, label_details, running_scores
from spanwatch.limits import DEFAULT_MAX_COUNTERS
from spanwatch.records import Span, String, TrainingRecord, UnlabeledRecord

_CHUNK_RECORDS = 4_096


class StoredModel(msgspec.Struct):
    options: Options
    generations: list[Entry]


class Model:
    """Learns which substrings carry which label, in one pass, and can label at any moment.

    >>> model = Model()
    >>> model.learn("ship to 12 Oak St", [(8, 17, "address")])
    >>> [span.text for span in model.label("ship to 9 Elm St")]
    ['9 Elm St']

    `tokens` is "words", or "chars" for strings such as proteins and DNA. `paper` picks the published
    estimator. With `window`, only the latest records count: never more than that many, nor fewer than half as
    many. Past `max_counters`, the rarest contexts are dropped. The same records in the same order give the
    same model, however they are batched. Not for use from several threads: share a `snapshot()`.
    """

    def __init__(
        self,
        tokens: Literal["words", "chars"] = "words",
        paper: bool = False,
        window: int | None = None,
        max_counters: int = DEFAULT_MAX_COUNTERS,
    ) -> None:
        self.options = checked_options(tokens=tokens, paper=paper, window=window, max_counters=max_counters)
        paths = PAPER_PATHS if paper else CHARACTER_PATHS if tokens == "chars" else WORD_PATHS
        self._generations = [Generation(self.options, paths, 0)]  # The eldest answers.
        self._bookmarks: dict[int, Bookmark] = {}
        self._snapshot: Snapshot | None = None

    def __repr__(self) -> str:
        labels = len(self._generations[0].span_counts())
        return f"<Model of {self.records:,} records and {labels:,} labels, tokens={self.options.tokens!r}>"

    @property
    def records(self) -> int:
        """How many records are counted: those taught, less those retracted or out of the window."""
        return self._generations[0].taught - self._generations[0].retracted

    @property
    def counters(self) -> int:
        return int(self._generations[0].table.used[CELLS])

    def learn(self, string: String, spans: Iterable[SpanLike]) -> None:
        """Teach a text or a list of symbols with all of its spans, or raise BadRecord."""
        self._learn_one({"text": string, "spans": spans})

    def retract(self, string: String, spans: Iterable[SpanLike]) -> None:
        """Subtract the counts of an earlier `learn`. Its corrections stay until others outweigh them."""
        self._learn_one({"text": string, "spans": spans, "retract": True})

    def _learn_one(self, record: RecordLike) -> None:
        for _, error in self.learn_batch([record]):
            raise error

    def learn_batch(self, records: Iterable[RecordLike]) -> list[tuple[int, BadRecord]]:
        """Learn records in order, much faster than one by one. Returns those refused, by index.

        Each is a (string, spans) pair, a dict as on the training topic, or a TrainingRecord.
        """
        self._snapshot = None
        refused: list[tuple[int, BadRecord]] = []
        fit: list[TrainingRecord] = []
        indexes = []
        for index, record in enumerate(records):
            try:
                fit.append(checked_record(record))
                indexes.append(index)
            except BadRecord as error:
                refused.append((index, error))
        at, window = 0, self.options.window
        while at < len(fit):
            until_birth = window // 2 - self._generations[-1].taught if window else _CHUNK_RECORDS
            chunk = fit[at : at + min(until_birth, _CHUNK_RECORDS)]
            chunk = chunk[: chunk_size([record.string for record in chunk])]
            refused += [(indexes[at + index], cause) for index, cause in self._learn_chunk(chunk).items()]
            at += len(chunk)
            self._age()
        return sorted(refused, key=lambda refusal: refusal[0])

    def _learn_chunk(self, chunk: list[TrainingRecord]) -> dict[int, BadRecord]:
        """The eldest generation decides what is refused. A younger one may lack what is retracted."""
        eldest, *younger = self._generations
        refused = eldest.learn(chunk)
        for generation in younger:
            generation.learn([record for index, record in enumerate(chunk) if index not in refused])
        return refused

    def _age(self) -> None:
        """Every half window a generation is born, and the one before it takes over."""
        youngest = self._generations[-1]
        if self.options.window and youngest.taught >= self.options.window // 2:
            self._generations = [
                youngest,
                Generation(self.options, youngest.paths, youngest.born + youngest.taught),
            ]

    def snapshot(self) -> Snapshot:
        """The model as it is now, for labeling. After learning, this takes time in proportion to its size."""
        self._snapshot = self._snapshot or self._generations[0].snapshot()
        return self._snapshot

    def label(self, string: String, confidence: bool = False) -> list[Span]:
        """The spans of a text or of a list of symbols, by start and outermost first."""
        return self.snapshot().label(string, confidence)

    def label_batch(self, strings: Iterable[String], confidence: bool = False) -> list[list[Span]]:
        """The same as `label` for each string, and several times faster."""
        return self.snapshot().label_batch(strings, confidence)

    def summary(self, details: bool = False) -> dict[str, Any]:
        """Sizes, options and running accuracy; with `details`, what was learned of each label."""
        eldest = self._generations[0]
        return {
            "records": self.records,
            "labels": eldest.span_counts(),
            **msgspec.structs.asdict(self.options),
            "counters": self.counters,
            "evicted": eldest.evicted,
            "moved_edges": eldest.moved_edges,
            "running": running_scores(eldest),
            **({"details": label_details(eldest)} if details else {}),
        }

    def counts_digest(self) -> str:
        """Equal for two models that count the same records, in whatever order, until one has evicted."""
        return counts_digest(self._generations[0])

    def to_bytes(self) -> bytes:
        return seal("model", StoredModel(self.options, list(map(whole_entry, self._generations))))

    def take_changes(self) -> bytes:
        """The counters that have changed since the last call, or since `from_bytes`."""
        entries = [
            changes_entry(generation, self._bookmarks.get(generation.born))
            for generation in self._generations
        ]
        self._set_bookmarks()
        return seal("changes", StoredModel(self.options, entries))

    def _set_bookmarks(self) -> None:
        self._bookmarks = {generation.born: bookmark(generation) for generation in self._generations}

    @classmethod
    def from_bytes(cls, state: bytes, changes: Iterable[bytes] = ()) -> "Model":
        """The model from `to_bytes` and every later `take_changes`, in order."""
        model = cls()
        model._apply("model", state)
        for change in changes:
            model._apply("changes", change)
        model._set_bookmarks()
        return model

    def _apply(self, content: Content, data: bytes) -> None:
        with unsealed(content, data, StoredModel, MODEL_MIGRATIONS) as stored:
            require(stored.generations and (content == "model" or stored.options == self.options))
            earlier = {
                generation.born: generation for generation in self._generations if content == "changes"
            }
            self.options = stored.options
            self._generations = [
                apply_entry(self.options, entry, earlier.get(entry.born)) for entry in stored.generations
            ]
            require(not self.options.window or self._generations[-1].taught < self.options.window // 2)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically: a crash or a full disk leaves any earlier file as it was."""
        path = Path(path).resolve()
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        try:
            with partial.open("xb") as file:
                if path.exists():
                    partial.chmod(path.stat().st_mode)
                file.write(self.to_bytes())
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except BadModel as error:
            raise BadModel(f"{path}: {error}") from None


def warm_up(training: bool) -> None:
    """Compile the kernels, or load them from the cache, so that the first real batch does not wait."""
    if training:
        for paper in (False, True):
            model = Model(paper=paper)
            model.learn("a", [(0, 1, "b")])
            Model.from_bytes(model.to_bytes(), [model.take_changes()]).label("a")
    else:
        Model().snapshot().label_records([UnlabeledRecord("a", b'{"text":"a"}')])
