"""One online learner. A model without a window has just one."""

from collections.abc import Sequence

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.labeling.counts.counting import TrainingBatch
from spanwatch.labeling.decoding.forward_backward import transitions_of
from spanwatch.labeling.inference.snapshot import Snapshot
from spanwatch.labeling.structure.segments import cannot_retract
from spanwatch.labeling.structure.topology import columns_of, estimate_graph
from spanwatch.labeling.training.eviction import erase_retracted, evict, retractable_records
from spanwatch.labeling.training.one_pass import Outcome, Run, learn_run
from spanwatch.labeling.training.prequential import score_predictions
from spanwatch.labeling.training.recasing import recased
from spanwatch.labeling.training.reservoir import as_batch, remove, sampled_records, shrink
from spanwatch.labeling.training.snapshot_builder import build_snapshot
from spanwatch.labeling.training.state import LearnerState
from spanwatch.labeling.training.workspace import TrainingDecoder, new_workspace
from spanwatch.limits import MAX_LABELS
from spanwatch.records import TrainingRecord
from spanwatch.text.tokens import Tokens

_REBUILD_GROWTH = 3  # The graph is rebuilt after a third more records.
# During a shift it is rebuilt after 1/64 more. A snapshot always has a new graph, and weights that were
# fitted to an old one would make up for a change that the new one has already taken in.
_SHIFT_REBUILD_GROWTH = 64
_MIN_SHIFT_REBUILD_RECORDS = 8
_MAX_SPELLING = 40


class Learner:
    """Cuts a batch into runs of records, between which it rebuilds the graph and evicts.

    When they happen follows from the records alone, so the result never depends on how a stream is batched.
    """

    def __init__(self, state: LearnerState) -> None:
        self.state = state
        extractor = state.extractor
        self._recases = (
            extractor.tokenizer >= 2 and extractor.unit == "words" and not state.estimator.is_generative
        )
        self._decoder: TrainingDecoder | None = None  # Of `state.graph_topology`.
        self._graph_has_label = np.zeros(MAX_LABELS, np.bool_)
        self._generative_snapshot: Snapshot | None = None

    def learn(self, records: Sequence[TrainingRecord]) -> dict[int, BadRecord]:
        """Learn or retract each record in turn. Returns the refusals, by index."""
        state = self.state
        strings = [record.string for record in records]
        tokens = state.extractor.tokenize(list(map(recased, strings)) if self._recases else strings)
        alignment, segments = state.catalog.cut(records, tokens)
        direction = np.array([-1 if record.retract else 1 for record in records], np.int8)
        direction[list(alignment.refused)] = 0
        batch = TrainingBatch(tokens, alignment.spans, segments, columns_of(state.catalog.kinds), direction)
        outcome = Outcome(np.zeros(len(records), np.bool_), np.zeros_like(tokens.word))
        learned_before = state.records_learned + np.r_[0, np.cumsum(direction > 0)]  # By record.

        start = 0
        while start < len(records):
            is_due = state.records_learned >= state.graph_due_at and direction[start] > 0
            is_shifting = state.rehearsal.schedule["shift"].item() == 1
            if is_due or (is_shifting and state.records_learned >= self._graph_due_in_shift()):
                self._rebuild_graph()
            decoder = self._current_decoder()
            self._hasten_rebuild(decoder, batch, start, learned_before)
            due = int(np.searchsorted(learned_before, state.graph_due_at))
            stop = self._learn_run(
                decoder, records, batch, range(start, max(start + 1, min(due, len(records)))), outcome
            )
            state.records_learned = int(learned_before[stop])
            self._note_spellings(records, tokens, outcome.repeated_words, range(start, stop))
            if state.cells > state.max_cells:
                evict(state)
            start = stop

        applied = np.where(outcome.refused, 0, direction)
        if (applied < 0).any():
            state.records_retracted += int((applied < 0).sum())
            erase_retracted(state)
        state.moved_edges += int(alignment.moved_edges @ applied)
        return alignment.refused | {r: cannot_retract() for r in np.flatnonzero(outcome.refused).tolist()}

    def _learn_run(
        self,
        decoder: TrainingDecoder,
        records: Sequence[TrainingRecord],
        batch: TrainingBatch,
        indexes: range,
        outcome: Outcome,
    ) -> int:
        """Returns the next record, which comes early if the table or the reservoir has needed work."""
        state = self.state
        if state.estimator.is_generative and not self._generative_snapshot:
            self._generative_snapshot = build_snapshot(state)
        run = Run(
            start=indexes.start,
            stop=indexes.stop,
            records_learned=state.records_learned,
            max_cells=state.max_cells,
            graph_due_in_shift=self._graph_due_in_shift(),
            has_evicted=state.cells_evicted > 0,
            retractable_records=retractable_records(state),
            is_generative=state.estimator.is_generative,
        )
        longest = int(np.diff(batch.tokens.first[run.start : run.stop + 1]).max())
        sampled_lengths = np.diff(state.reservoir.first_token[: len(sampled_records(state.reservoir)) + 1])
        longest = max(longest, int(sampled_lengths.max(initial=0)))
        work = new_workspace(decoder, as_batch(state.reservoir, batch.columns), state.columns, longest)
        state.table, stop, retracted_sample = learn_run(state.table, decoder, work, batch, run, outcome)
        if retracted_sample >= 0:
            remove(state.reservoir, retracted_sample)
        shrink(state.reservoir)
        if self._generative_snapshot:  # No step depends on its predictions, so a whole run is scored at once.
            strings = [record.string for record in records[run.start : stop]]
            predicted = self._generative_snapshot.label_tokens(state.extractor.tokenize(strings), True)
            score_predictions(state.stats, batch, run.start, run.records_learned, predicted)
        return stop

    def _graph_due_in_shift(self) -> int:
        built_at = self.state.graph_built_at
        return built_at + max(built_at // _SHIFT_REBUILD_GROWTH, _MIN_SHIFT_REBUILD_RECORDS)

    def _rebuild_graph(self) -> None:
        state = self.state
        wait = min(max(state.records_learned // _REBUILD_GROWTH, 1), state.estimator.max_rebuild_interval)
        state.graph_topology = state.topology()
        state.vector_weights.refresh_centroids(state.table, state.columns)
        state.graph_built_at = state.records_learned
        state.graph_due_at = state.records_learned + int(wait)
        self._decoder = self._generative_snapshot = None

    def _current_decoder(self) -> TrainingDecoder:
        if not self._decoder:
            state = self.state
            graph, _ = estimate_graph(state.catalog.kinds, state.graph_topology, state.estimator)
            self._graph_has_label[:] = False
            for number in np.unique(state.graph_topology.lengths[:, 0]).tolist():
                self._graph_has_label[list(state.catalog.kinds[number].stack)] = True
            self._decoder = TrainingDecoder(
                features=state.extractor.features,
                graph=graph,
                transitions=transitions_of(graph),
                beam=state.estimator.beam(graph, 0.0),
                weights=state.weights,
                vectors=state.vector_weights.learner(state.columns),
                stats=state.stats,
                rehearsal=state.rehearsal,
                reservoir=state.reservoir,
            )
        return self._decoder

    def _hasten_rebuild(
        self, decoder: TrainingDecoder, batch: TrainingBatch, start: int, learned_before: np.ndarray
    ) -> None:
        """Rebuild the graph soon after a label that it lacks is learned; less soon as the graph grows."""
        state, spans = self.state, batch.spans
        lacking = spans.first[start] + np.flatnonzero(
            ~self._graph_has_label[spans.label[spans.first[start] :]]
        )
        owners = np.searchsorted(spans.first, lacking, "right") - 1
        owners = owners[batch.direction[owners] > 0]
        if len(owners):
            soonest = state.graph_built_at + len(decoder.graph.kinds) // 16
            state.graph_due_at = min(state.graph_due_at, max(int(learned_before[owners[0] + 1]), soonest))

    def _note_spellings(
        self, records: Sequence[TrainingRecord], tokens: Tokens, repeated_words: np.ndarray, indexes: range
    ) -> None:
        first, stop = tokens.first[indexes.start], tokens.first[indexes.stop]
        at = first + np.flatnonzero(repeated_words[first:stop])
        owners = np.searchsorted(tokens.first, at, "right") - 1
        columns = repeated_words[at], owners, tokens.start[at], tokens.end[at]
        for key, r, start, end in zip(*(column.tolist() for column in columns), strict=True):
            if key not in self.state.spellings:
                word = records[r].string[start:end]
                word = word if isinstance(word, str) else word[0]
                self.state.spellings[key] = word[:_MAX_SPELLING].encode(errors="replace").decode()
