"""A model at one moment, reduced to what labeling needs."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from spanwatch.labeling.confidence.features import CONFIDENCE_FEATURES
from spanwatch.labeling.confidence.missed_spans import calibrate_missed
from spanwatch.labeling.confidence.word_counts import index_word_counts
from spanwatch.labeling.decoding.forward_backward import transitions_of
from spanwatch.labeling.envelope import Array, checksum, require, seal, unsealed
from spanwatch.labeling.estimators.choice import estimator_for
from spanwatch.labeling.estimators.estimator import StoredRows
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.extractor import FeatureExtractor, StoredAnnotator, load_annotators
from spanwatch.labeling.features.feature_templates import TemplateSpecs
from spanwatch.labeling.inference.inputs import checked_string, checked_strings, chunk_size
from spanwatch.labeling.inference.json_writer import syntax_of
from spanwatch.labeling.inference.label_batch import CompiledModel, PredictedSpans, label_tokens
from spanwatch.labeling.inference.labeled import Labeled
from spanwatch.labeling.inference.matches.list_trust import ListTrust
from spanwatch.labeling.inference.matches.overlay import Overlay
from spanwatch.labeling.inference.prediction import Prediction
from spanwatch.labeling.inference.score_index import index_scores
from spanwatch.labeling.inference.sentences import SentenceRule, SentenceSplitter, join_sentences
from spanwatch.labeling.inference.vectors.stored import read_term
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.labeling.structure.segments import Kind, checked_catalog
from spanwatch.labeling.structure.topology import StoredTopology, estimate_graph
from spanwatch.native.jit import typed_once
from spanwatch.records import Span, String, UnlabeledBatch, UnlabeledRecord
from spanwatch.text.tokens import Tokens

_CHUNK = 2_048  # Strings tokenized at once by `label_batch`, which keeps its arrays in the processor's cache.


class StoredSnapshot(msgspec.Struct, omit_defaults=True):
    options: Options
    records: int
    templates: TemplateSpecs = msgspec.field(name="paths")
    labels: list[str]
    kinds: list[Kind]
    topology: StoredTopology
    confidence_weights: Array = msgspec.field(name="signs")
    word_keys: Array = msgspec.field(name="taught")
    word_counts: Array = msgspec.field(name="taught_counts")
    span_bonus: float = msgspec.field(name="bonus")
    # The four parts of `FeatureScores`.
    key: Array
    size: Array
    column: Array
    scores: Array = msgspec.field(name="weight")
    # Format 3 has none of these.
    annotators: list[StoredAnnotator] = []
    tokenizer: int = 1
    sentence_rule: SentenceRule | None = None
    vector_weights: Array | None = None
    trusted_lists: dict[str, ListTrust] = {}


class Snapshot:
    """Immutable, and safe to share between threads. `id` is a hash of its content."""

    def __init__(
        self, stored: StoredSnapshot, annotators: Sequence[Annotator], sealed: bytes | None = None
    ) -> None:
        self._sealed = sealed or seal("snapshot", stored)
        self.id = checksum(self._sealed)[:16]
        self.options = stored.options
        self.records = stored.records
        self.extractor = FeatureExtractor(
            stored.options.tokens, stored.templates, annotators, stored.tokenizer
        )
        self._splitter = SentenceSplitter(stored.sentence_rule) if stored.sentence_rule else None
        self._overlay = Overlay(self.extractor, stored.labels, stored.trusted_lists)
        self.labels = self._overlay.labels
        self.has_lists = self.extractor.lists is not None  # Whether its spans can have a `value`.
        self._syntax = syntax_of(self.id, self.labels)

        estimator = estimator_for(stored.options)
        kinds = checked_catalog(stored.labels, stored.kinds).kinds
        graph, _ = estimate_graph(kinds, stored.topology.read(len(kinds)), estimator)
        rows = StoredRows(stored.key, stored.size, stored.column, stored.scores)
        scores, self._emissions = estimator.load_rows(rows, graph)
        word_keys = stored.word_keys.read(np.uint64, -1, low=1)
        word_counts = stored.word_counts.read(np.int64, len(word_keys), ROLES, low=0)
        require((word_keys[1:] > word_keys[:-1]).all() and abs(stored.span_bonus) < 100)
        score_index = index_scores(scores, len(graph.has_column))
        self._label_tokens = typed_once(label_tokens)
        self._compiled = CompiledModel(
            features=self.extractor.features,
            scores=score_index,
            vector_term=read_term(self.extractor.vectors, stored.vector_weights, score_index),
            graph=graph,
            transitions=transitions_of(graph),
            confidence_weights=stored.confidence_weights.read(
                np.float64, CONFIDENCE_FEATURES, low=-1e6, high=1e6
            ),
            word_counts=index_word_counts(word_keys, word_counts),
            beam=estimator.beam(graph, stored.span_bonus),
        )

    @classmethod
    def from_bytes(cls, data: bytes, resources: Mapping[str, bytes] | None = None) -> "Snapshot":
        """The bytes name their annotators' resources by digest only. `extractor.resources()` gives them."""
        with unsealed("snapshot", data, StoredSnapshot) as stored:
            return cls(
                stored, load_annotators(stored.annotators, {} if resources is None else resources), data
            )

    def to_bytes(self) -> bytes:
        return self._sealed

    def __reduce__(self) -> tuple:
        """So that it can be copied, or sent to another process."""
        return Snapshot.from_bytes, (self._sealed, self.extractor.resources())

    def reads_like(self, other: "Snapshot") -> bool:
        """Whether the two make the same tokens and attributes of every string."""
        mine, theirs = (
            (each.unit, each.tokenizer, [one.digest for one in each.annotators if one.attributes])
            for each in (self.extractor, other.extractor)
        )
        return mine == theirs

    def label(self, string: String, confidence: bool = False) -> list[Span]:
        """The spans of a text or of a list of symbols, by start and outermost first."""
        prediction = self.predict([checked_string(string)], confidence)
        if confidence or self.has_lists or not isinstance(string, str):
            return prediction.spans()[0]
        # `spans` sets up columns for a batch. Going without them saves a tenth of the call.
        rows = prediction.arrays.spans.tolist()
        return [Span(start, end, self.labels[number], string[start:end]) for start, end, number in rows]

    def label_batch(self, strings: Iterable[String], confidence: bool = False) -> list[list[Span]]:
        """The same as `label` for each string, and several times faster."""
        checked = checked_strings(strings)
        spans: list[list[Span]] = []
        while chunk := checked[len(spans) : len(spans) + _CHUNK]:
            spans += self.predict(chunk[: chunk_size(chunk)], confidence).spans()
        return spans

    def predict(self, strings: Sequence[String], confidence: bool = False) -> Prediction:
        """Label one batch of strings that a parser has checked, and leave the encoding to the caller."""
        return self._predict(strings, self.extractor.tokenize(strings), confidence)

    def label_records(
        self,
        records: Sequence[UnlabeledRecord],
        confidence: bool = False,
        fields: bool = False,
        text: bool = True,
    ) -> Labeled:
        """`predict`, and then encode as JSON Lines.

        `fields` adds `fields` and `template`. Without `text`, nothing that is added quotes the record.
        """
        batch = UnlabeledBatch.of(records)
        tokens = self.extractor.tokenize(batch.strings)
        return Labeled(
            self._predict(batch.strings, tokens, confidence), batch, tokens, self._syntax, fields, text
        )

    def _predict(self, strings: Sequence[String], tokens: Tokens, confidence: bool) -> Prediction:
        arrays = self._overlay.apply(strings, tokens, self.label_tokens(tokens, confidence), confidence)
        return Prediction(
            strings, arrays, self.labels, len(tokens.word), self._overlay.values(tokens, arrays)
        )

    def label_tokens(self, tokens: Tokens, confidence: bool) -> PredictedSpans:
        """The spans of what `extractor.tokenize` gave, as arrays, without those of rules and lists."""
        sentences = self._splitter.split(tokens) if self._splitter else tokens
        predicted = self._label_tokens(self._compiled, sentences, self._emissions(tokens), bool(confidence))
        if confidence:
            predicted = predicted._replace(
                missed=calibrate_missed(predicted.missed, self._compiled.beam.span_bonus)
            )
        return predicted if sentences is tokens else join_sentences(predicted, sentences, tokens)
