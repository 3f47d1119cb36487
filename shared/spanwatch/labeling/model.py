"""The model that users hold: learn, label, save, load."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from spanwatch.atomic_files import write_atomically
from spanwatch.errors import BadModel, BadRecord
from spanwatch.labeling.envelope import Content, require, seal, unsealed
from spanwatch.labeling.estimators.choice import estimator_for
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.choice import Lists, RuleSet, choose_annotators, rules_annotator
from spanwatch.labeling.features.extractor import FeatureExtractor, StoredAnnotator, load_annotators
from spanwatch.labeling.inference.inputs import (
    RecordLike,
    SpanLike,
    checked_record,
    chunk_size,
    unpacked_records,
)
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
from spanwatch.records import Span, String, TrainingRecord, UnlabeledRecord

log = logging.getLogger("spanwatch")

_CHUNK_RECORDS = 4_096


class StoredModel(msgspec.Struct, omit_defaults=True):
    options: Options
    learners: list[JournalEntry] = msgspec.field(name="generations")
    # A whole model has these, and its changes don't.
    annotators: list[StoredAnnotator] = []
    resources: dict[str, bytes] = {}  # By digest.
    provenance: bytes = b""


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

    `knowledge` adds pretrained knowledge of words: "en", "multilingual", or the path of a model's folder or
    of a built table. `lists` has a word list by label: a file, its entries, or each entry's aliases. `rules`
    has a regular expression by label, whose matches are always marked. All three are stored with the model.
    """

    def __init__(
        self,
        tokens: Literal["words", "chars"] = "words",
        paper: bool = False,
        window: int | None = None,
        max_counters: int = DEFAULT_MAX_COUNTERS,
        *,
        knowledge: str | os.PathLike[str] | None = None,
        lists: Lists = (),
        rules: RuleSet = (),
        annotators: Sequence[Annotator] = (),
    ) -> None:
        self.options = checked_options(tokens=tokens, paper=paper, window=window, max_counters=max_counters)
        annotators = choose_annotators(self.options, knowledge, lists, rules, annotators)
        specs = dict(estimator_for(self.options).default_templates())
        for annotator in annotators:
            specs |= annotator.templates
        extractor = FeatureExtractor(self.options.tokens, specs, annotators)
        self._learners = [Learner(LearnerState(self.options, extractor, 0))]  # Oldest first.
        self._bookmarks: dict[int, Bookmark] = {}  # By a learner's first record.
        self._snapshot: Snapshot | None = None
        self.has_retracted_since_stored = False
        """If so, stored bytes still hold that record, and `to_bytes` should replace them all."""
        self.provenance = b""
        """The caller's own account of where the records came from. It is saved and loaded, and never read."""

    def __repr__(self) -> str:
        labels = len(self._state.span_counts())
        return f"<Model of {self.records:,} records and {labels:,} labels, tokens={self.options.tokens!r}>"

    def __reduce__(self) -> tuple:
        """So that it can be copied, or sent to another process."""
        return type(self).from_bytes, (self.to_bytes(),)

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

    @property
    def annotators(self) -> dict[str, Annotator]:
        """Its "knowledge", "lists" and "rules", if it has them. Another model can take them as they are."""
        return {each.type_name: each for each in self._state.extractor.annotators if not each.is_inline}

    @property
    def is_blank(self) -> bool:
        """Whether it has no record, list or rule, and so marks nothing."""
        return not (self.records or self.has_lists or self._state.extractor.rules)

    @property
    def has_lists(self) -> bool:
        """Whether its spans can have a `value`."""
        return self._state.extractor.lists is not None

    def resources(self) -> dict[str, bytes]:
        """Those of its `annotators`, by digest."""
        return self._state.extractor.resources()

    def set_rules(self, rules: RuleSet) -> None:
        """Replace all its rules. Nothing that it has learned depends on them."""
        extractor = self._state.extractor.with_rules(rules_annotator(rules))
        for learner in self._learners:
            learner.state.extractor = extractor
        self._snapshot = None

    def learn(self, string: String, spans: Iterable[SpanLike]) -> None:
        """Teach a text or a list of symbols with all of its spans, or raise BadRecord."""
        self._learn_one({"text": string, "spans": spans})

    def retract(self, string: String, spans: Iterable[SpanLike]) -> None:
        """Take back an earlier `learn`: subtract its counts, and erase what only that record held."""
        self._learn_one({"text": string, "spans": spans, "retract": True})

    def _learn_one(self, record: RecordLike) -> None:
        for _, error in self.learn_batch([record], warn=False):
            raise error

    def learn_batch(self, records: Iterable[RecordLike], *, warn: bool = True) -> list[tuple[int, BadRecord]]:
        """Learn records in order, much faster than one by one. Returns those refused, by index.

        Each is a (string, spans) pair, a dict as on the training topic, a TrainingRecord, or a row of a
        table with the columns `text` and `spans`. With `warn`, the log also says how many were refused.
        """
        self._snapshot = None
        refused: list[tuple[int, BadRecord]] = []
        valid: list[TrainingRecord] = []
        indexes = []
        for index, record in enumerate(unpacked_records(records)):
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
        refused.sort(key=lambda refusal: refusal[0])
        if refused and warn:
            log.warning("records not learned: %d. The first is record %d: %s", len(refused), *refused[0])
        return refused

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
            **{type_name: annotator.describe() for type_name, annotator in self.annotators.items()},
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

    def to_bytes(self, with_resources: bool = True) -> bytes:
        """Without the resources of its `annotators`, it opens only if `from_bytes` is given them."""
        entries = [to_entry(learner.state) for learner in self._learners]
        extractor = self._state.extractor
        resources = extractor.resources() if with_resources else {}
        return seal(
            "model",
            StoredModel(self.options, entries, extractor.stored_annotators(), resources, self.provenance),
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
    def from_bytes(
        cls, state: bytes, changes: Iterable[bytes] = (), resources: Mapping[str, bytes] | None = None
    ) -> "Model":
        """The model from `to_bytes` and every later `take_changes`, in order."""
        model = cls.__new__(cls)
        model._snapshot = None
        model._apply("model", state, resources)
        for change in changes:
            model._apply("changes", change)
        model._set_bookmarks()
        return model

    def _apply(self, content: Content, data: bytes, resources: Mapping[str, bytes] | None = None) -> None:
        with unsealed(content, data, StoredModel) as stored:
            require(stored.learners)
            annotators: Sequence[Annotator]
            if content == "model":
                self.options = stored.options
                self.provenance = stored.provenance
                annotators = load_annotators(
                    stored.annotators, stored.resources if resources is None else resources
                )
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
        write_atomically(path, self.to_bytes())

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
