"""From a learner's counters to a snapshot."""

from spanwatch.labeling.confidence.word_counts import list_word_counts
from spanwatch.labeling.counts.backoff import new_scorer
from spanwatch.labeling.counts.packing import pack
from spanwatch.labeling.counts.table import slots_by_key, templates_of
from spanwatch.labeling.envelope import Array
from spanwatch.labeling.estimators.estimator import Counters
from spanwatch.labeling.inference.matches.list_trust import trusted_lists
from spanwatch.labeling.inference.sentences import learn_sentence_rule
from spanwatch.labeling.inference.snapshot import Snapshot, StoredSnapshot
from spanwatch.labeling.structure.topology import StoredTopology, estimate_graph
from spanwatch.labeling.training.reservoir import sampled_records
from spanwatch.labeling.training.state import LearnerState


def build_snapshot(state: LearnerState) -> Snapshot:
    """Takes time in proportion to the counters."""
    table, features = state.table, state.extractor.features
    topology, slots = state.topology(), slots_by_key(table)
    graph, kind_numbers = estimate_graph(state.catalog.kinds, topology, state.estimator)
    scorer = new_scorer(features.templates, state.weights.average, state.columns)
    rows = state.estimator.snapshot_rows(Counters(table, slots, features, scorer, graph, kind_numbers))
    word_slots = slots[templates_of(table, slots) == features.word_template]
    word_keys, word_counts = list_word_counts(pack(table, word_slots))
    stored = StoredSnapshot(
        options=state.options,
        records=state.records,
        templates=state.extractor.specs,
        labels=list(state.catalog.labels),
        kinds=state.catalog.kinds,
        topology=StoredTopology.of(topology),
        confidence_weights=Array.of(state.stats.calibration[0].copy()),
        word_keys=Array.of(word_keys),
        word_counts=Array.of(word_counts, sparse=True),
        span_bonus=float(state.stats.span_bonus[0]),
        key=Array.of(rows.key),
        size=Array.of(rows.size),
        column=Array.of(rows.column),
        scores=Array.of(rows.scores),
        tokenizer=state.extractor.tokenizer,
        sentence_rule=learn_sentence_rule(
            state.reservoir.first_token[: len(sampled_records(state.reservoir)) + 1],
            state.reservoir.word,
            state.reservoir.attributes,
        )
        if state.extractor.unit == "words"
        else None,
        annotators=state.extractor.stored_annotators(),
        vector_weights=state.vector_weights.for_snapshot(table, state.columns),
        trusted_lists=trusted_lists(
            state.extractor, table, state.catalog.labels, state.span_counts(), state.records
        ),
    )
    return Snapshot(stored, state.extractor.annotators)
