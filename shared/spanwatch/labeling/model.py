"""The model that users hold: learn, label, save, load."""

import os
import secrets
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from spanwatch.errors import BadModel, BadRecord
from spanwatch.labeling.envelope import Content, require, seal, unsealed
from spanwatch.labeling.estimators.choice import estimator_for
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.extractor import FeatureExtractor, StoredAnnotator, load_annotators
from spanwatch.labeling.inference.inputs import RecordLike, SpanLike, checked_record, chunk_size
from spanwatch.labeling.inference.snapshot import Snapshot
from spanwatch.labeling.options import Options, checked_options
from spanwatch.labeling.training.journal import (
    Bookmark,
    JournalEntry,
    bookmark,
    from_entry,
    take_changes_entry,
    to_entry,
)
from spanwatch.labeling.training.learner import Learner
from spanwatch.labeling.training.sample import Sample
from spanwatch.labeling.training.snapshot_builder import build_snapshot
from spanwatch.labeling.training.state import LearnerState
from spanwatch.labeling.training.summary import counts_digest, label_details, running_scores
from spanwatch.limits import DEFAULT_MAX_COUNTERS
from spanwatch.parsing.data_frames import is_table, table_rows
from spanwatch.records import Span, String, TrainingRecord, UnlabeledRecord

_CHUNK_RECORDS = 4_096


class StoredModel(msgspec.Struct, omit_defaults=True):
    options: Options
    learners: list[JournalEntry] = msgspec.field(name="generations")
    # A whole model has these, and its changes don't.
    annotators: list[StoredAnnotator] = []
    resources: dict[str, bytes] = {}  # By digest.


class Model:
    """Learns which substrings carry which label, in one pass, and can label at any moment.

    >>> model = Model()
    >>> model.learn("ship to 12 Oak St", [(8, 17, "address")])
    >>> [span.text for span in model.label("ship to 9 Elm St")]
    ['9 Elm St']

    `tokens` is "words", or "chars" for strings such as proteins and DNA. `paper` picks the published
    estimator. With `window`, only the latest records count: never more than that many, nor fewer than half as
    many. Past `max_counters`, the rarest features are dropped. On one type of processor, the same records in
    the same order give the same model, however they are batched. Not for use from several threads: share a
    `snapshot()`.
    """

    def __init__(
        self,
        tokens: Literal["words", "chars"] = "words",
        paper: bool = False,
        window: int | None = None,
        max_counters: int = DEFAULT_MAX_COUNTERS,
        *,
        annotators: Sequence[Annotator] = (),
    ) -> None:
        self.options = checked_options(tokens=tokens, paper=paper, window=window, max_counters=max_counters)
        specs = dict(estimator_for(self.options).default_templates())
        for annotator in annotators:
            specs |= annotator.templates
        extractor = FeatureExtractor(self.options.tokens, specs, annotators)
        self._learners = [Learner(LearnerState(self.options, extractor, 0))]  # Oldest first.
        self._bookmarks: dict[int, Bookmark] = {}  # By a learner's first record.
        self._snapshot: Snapshot | None = None
        self.has_retracted_since_stored = False
        """If so, stored bytes still hold that record, and `to_bytes` should replace them all."""

    def __repr__(self) -> str:
        labels = len(self._state.span_counts())
        return f"<Model of {self.records:,} records and {labels:,} labels, tokens={self.options.tokens!r}>"

    @property
    def _state(self) -> LearnerState:
        """That of the oldest learner, which gives all answers."""
        return self._learners[0].state

    @property
    def records(self) -> int:
        """How many records are counted: those taught, less those retracted or out of the window."""
        return self._state.records

    @property
    def counters(self) -> int:
        return self._state.cells

    def learn(self, string: String, spans: Iterable[SpanLike]) -> None:
        """Teach a text or a list of symbols with all of its spans, or raise BadRecord."""
        self._learn_one({"text": string, "spans": spans})

    def retract(self, string: String, spans: Iterable[SpanLike]) -> None:
        """Take back an earlier `learn`: subtract its counts, and erase what only that record held."""
        self._learn_one({"text": string, "spans": spans, "retract": True})

    def _learn_one(self, record: RecordLike) -> None:
        for _, error in self.learn_batch([record]):
            raise error

    def learn_batch(self, records: Iterable[RecordLike]) -> list[tuple[int, BadRecord]]:
        """Learn records in order, much faster than one by one. Returns those refused, by index.

        Each is a (string, spans) pair, a dict as on the training topic, a TrainingRecord, or a row of a
        table with the columns `text` and `spans`.
        """
        self._snapshot = None
        refused: list[tuple[int, BadRecord]] = []
        valid: list[TrainingRecord] = []
        indexes = []
        for index, record in enumerate(table_rows(records) if is_table(records) else records):
            try:
                valid.append(checked_record(record))
                indexes.append(index)
            except BadRecord as error:
                refused.append((index, error))
        at = 0
        while at < len(valid):
            chunk = valid[at : at + min(self._records_until_rotation(), _CHUNK_RECORDS)]
            chunk = chunk[: chunk_size([record.string for record in chunk])]
            refused += [(indexes[at + index], cause) for index, cause in self._learn_chunk(chunk).items()]
            at += len(chunk)
            if self._records_until_rotation() <= 0:
                self._rotate_learners()
        return sorted(refused, key=lambda refusal: refusal[0])

    def _learn_chunk(self, chunk: list[TrainingRecord]) -> dict[int, BadRecord]:
        """The oldest learner decides what is refused. A younger one may lack what is retracted."""
        oldest, *younger = self._learners
        retracted = oldest.state.records_retracted
        refused = oldest.learn(chunk)
        self.has_retracted_since_stored |= oldest.state.records_retracted > retracted
        for learner in younger:
            learner.learn([record for index, record in enumerate(chunk) if index not in refused])
        return refused

    def _records_until_rotation(self) -> int:
        if not self.options.window:
            return sys.maxsize
        return self.options.window // 2 - self._learners[-1].state.records_learned

    def _rotate_learners(self) -> None:
        """Every half window a new learner starts, and the one before it takes over."""
        youngest = self._learners[-1]
        first_record = youngest.state.first_record + youngest.state.records_learned
        self._learners = [
            youngest,
            Learner(LearnerState(self.options, youngest.state.extractor, first_record)),
        ]

    def snapshot(self) -> Snapshot:
        """The model as it is now, for labeling. After learning, this takes time in proportion to its size."""
        self._snapshot = self._snapshot or build_snapshot(self._state)
        return self._snapshot

    def label(self, string: String, confidence: bool = False) -> list[Span]:
        """The spans of a text or of a list of symbols, by start and outermost first."""
        return self.snapshot().label(string, confidence)

    def label_batch(self, strings: Iterable[String], confidence: bool = False) -> list[list[Span]]:
        """The same as `label` for each string, and several times faster."""
        return self.snapshot().label_batch(strings, confidence)

    def summary(self, details: bool = False) -> dict[str, Any]:
        """Sizes, options and running accuracy; with `details`, what was learned of each label."""
        state = self._state
        return {
            "records": self.records,
            "labels": state.span_counts(),
            **msgspec.structs.asdict(self.options),
            "counters": self.counters,
            "evicted": state.cells_evicted,
            "moved_edges": state.moved_edges,
            "running": running_scores(state),
            **({"details": label_details(state)} if details else {}),
        }

    @property
    def records_learned(self) -> int:
        """How many records it has ever been taught, whether or not they still count."""
        return self._state.first_record + self._state.records_learned

    def sample(self, before: int | None = None) -> Sample:
        """Training records to score snapshots on: of all that count, or of the first `before` ever taught."""
        return Sample(self._state, self.records_learned if before is None else before)

    def counts_digest(self) -> str:
        """Equal for two models that count the same records, in whatever order, until one has evicted."""
        return counts_digest(self._state)

    def to_bytes(self) -> bytes:
        entries = [to_entry(learner.state) for learner in self._learners]
        extractor = self._state.extractor
        return seal(
            "model", StoredModel(self.options, entries, extractor.stored_annotators(), extractor.resources())
        )

    def take_changes(self) -> bytes:
        """The counters that have changed since the last call, or since `from_bytes`."""
        states = [learner.state for learner in self._learners]
        entries = [take_changes_entry(state, self._bookmarks.get(state.first_record)) for state in states]
        self._set_bookmarks()
        return seal("changes", StoredModel(self.options, entries))

    def _set_bookmarks(self) -> None:
        self.has_retracted_since_stored = False
        self._bookmarks = {learner.state.first_record: bookmark(learner.state) for learner in self._learners}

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
        with unsealed(content, data, StoredModel) as stored:
            require(stored.learners)
            annotators: Sequence[Annotator]
            if content == "model":
                self.options = stored.options
                annotators = load_annotators(stored.annotators, stored.resources)
                earlier = {}
            else:
                require(stored.options == self.options)
                annotators = self._state.extractor.annotators
                earlier = {learner.state.first_record: learner.state for learner in self._learners}
            self._learners = [
                Learner(from_entry(entry, earlier.get(entry.first_record), self.options, annotators))
                for entry in stored.learners
            ]
            require(self._records_until_rotation() > 0)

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
