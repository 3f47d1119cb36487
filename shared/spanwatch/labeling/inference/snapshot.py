"""A model at one moment, reduced to what labeling needs."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from spanwatch.labeling.confidence.features import SIGNS
from spanwatch.labeling.confidence.word_counts import index_taught
from spanwatch.labeling.decoding.forward_backward import odds_of
from spanwatch.labeling.envelope import Array, checksum, require, seal, unsealed
from spanwatch.labeling.features.feature_templates import Paths, compile_contexts, word_keys
from spanwatch.labeling.inference.inputs import checked_string, checked_strings, chunk_size
from spanwatch.labeling.inference.json_writer import syntax_of
from spanwatch.labeling.inference.label_batch import Found, Marker, mark
from spanwatch.labeling.inference.output import Labeled, span_lists
from spanwatch.labeling.inference.paper import Emissions
from spanwatch.labeling.inference.weights import Weights, index_rows
from spanwatch.labeling.migrations import SNAPSHOT_MIGRATIONS
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.segments import Kind, checked_catalog
from spanwatch.labeling.structure.topology import StoredTopology, choose_beam, estimate_graph
from spanwatch.native.jit import typed_once
from spanwatch.records import Span, String, UnlabeledBatch, UnlabeledRecord
from spanwatch.text.tokens import Tokens, tokenize

_NO_EMISSION, _NO_SYMBOLS = np.empty((0, 0), np.float32), np.empty(0, np.int32)
_CHUNK = 2_048  # Strings tokenized at once by `label_batch`, which keeps its arrays in the processor's cache.


class StoredSnapshot(msgspec.Struct):
    options: Options
    records: int
    paths: Paths
    labels: list[str]
    kinds: list[Kind]
    topology: StoredTopology
    signs: Array  # Their weights.
    taught: Array
    taught_counts: Array
    bonus: float
    key: Array
    size: Array
    column: Array
    weight: Array


class Snapshot:
    """Immutable, and safe to share between threads. `id` is a hash of its content."""

    def __init__(self, stored: StoredSnapshot, sealed: bytes | None = None) -> None:
        self._sealed = sealed or seal("snapshot", stored)
        self.id = checksum(self._sealed)[:16]
        self.options, self.records, self.labels = stored.options, stored.records, stored.labels
        self._syntax = syntax_of(self.id, self.labels)
        catalog = checked_catalog(stored.labels, stored.kinds)
        graph, _ = estimate_graph(
            catalog.kinds, stored.topology.read(len(catalog.kinds)), stored.options.paper
        )
        columns = len(graph.stay) if stored.options.paper else len(graph.in_use)
        key = stored.key.read(np.uint64, -1, low=1)
        require((key[1:] > key[:-1]).all())
        size = stored.size.read(np.int32, len(key), low=0, high=1 << 24 if stored.options.paper else columns)
        column = stored.column.read(np.int32, int(size.sum()), low=0, high=columns - 1)
        low, high = (0, 1e18) if stored.options.paper else (-1e12, 1e12)
        weights = Weights(
            key, size, column, stored.weight.read(np.float32, len(column), 4, low=low, high=high)
        )
        self._emissions = Emissions(weights, graph) if stored.options.paper else None
        if stored.options.paper:  # Its rows then only tell which words are known.
            weights = weights._replace(size=np.zeros_like(size), column=column[:0])
        taught = stored.taught.read(np.uint64, -1, low=1)
        require((taught[1:] > taught[:-1]).all() and abs(stored.bonus) < 100)
        self._mark = typed_once(mark)
        self._marker = Marker(
            compile_contexts(stored.paths),
            index_rows(weights, len(graph.in_use)),
            graph,
            odds_of(graph),
            stored.signs.read(np.float64, SIGNS, low=-1e6, high=1e6),
            index_taught(taught, stored.taught_counts.read(np.int64, len(taught), 4, low=0)),
            choose_beam(graph, stored.options, stored.bonus),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Snapshot":
        with unsealed("snapshot", data, StoredSnapshot, SNAPSHOT_MIGRATIONS) as stored:
            return cls(stored, data)

    def to_bytes(self) -> bytes:
        return self._sealed

    def __reduce__(self) -> tuple:
        """So that it can be copied, or sent to another process."""
        return Snapshot.from_bytes, (self._sealed,)

    def label(self, string: String, confidence: bool = False) -> list[Span]:
        """The spans of a text or of a list of symbols, by start and outermost first."""
        strings = [checked_string(string)]
        return span_lists(
            self.find(tokenize(strings, self.options.tokens), confidence), strings, self.labels
        )[0]

    def label_batch(self, strings: Iterable[String], confidence: bool = False) -> list[list[Span]]:
        """The same as `label` for each string, and several times faster."""
        checked, spans = checked_strings(strings), list[list[Span]]()
        while chunk := checked[len(spans) : len(spans) + _CHUNK]:
            chunk = chunk[: chunk_size(chunk)]
            spans += span_lists(
                self.find(tokenize(chunk, self.options.tokens), confidence), chunk, self.labels
            )
        return spans

    def label_records(
        self,
        records: Sequence[UnlabeledRecord],
        confidence: bool = False,
        fields: bool = False,
        text: bool = True,
    ) -> Labeled:
        """`fields` adds `fields` and `template`. Without `text`, nothing that is added quotes the record."""
        batch = UnlabeledBatch.of(records)
        tokens = tokenize(batch.strings, self.options.tokens)
        return Labeled(batch, tokens, self.find(tokens, confidence), self.labels, self._syntax, fields, text)

    def find(self, tokens: Tokens, confidence: bool) -> Found:
        """The spans of tokenized strings, as arrays."""
        emission, symbols = _NO_EMISSION, _NO_SYMBOLS
        if self._emissions:
            emission, symbols = self._emissions.matrix(word_keys(tokens.word))
        return self._mark(self._marker, tokens, emission, symbols, bool(confidence))
