"""The default estimator: back-off scores of many features, with learned weights and corrections."""

from collections.abc import Callable

import numpy as np

from spanwatch.labeling.counts.backoff import FeatureScores, score_all_rows
from spanwatch.labeling.counts.table import templates_of
from spanwatch.labeling.decoding.viterbi import NO_EMISSIONS, Beam, Emissions
from spanwatch.labeling.estimators.estimator import Counters, Estimator, StoredRows
from spanwatch.labeling.features.feature_templates import CHARACTER_TEMPLATES, WORD_TEMPLATES, TemplateSpecs
from spanwatch.labeling.structure.graph import NESTINGS, Graph
from spanwatch.labeling.structure.topology import DurationCounts
from spanwatch.text.tokens import Tokens

_LENGTH_SMOOTHING = 4  # Segments that a kind's mean length is worth at each position.


class DiscriminativeEstimator(Estimator):
    is_generative = False
    max_rebuild_interval = 4_000

    def transition_prior(self, counts: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Witten-Bell smoothing, towards how common each following kind is."""
        totals = counts.sum(0)
        prior = possible * (counts.sum(1, keepdims=True) + 0.5)
        return prior, totals / (totals + 1 + np.count_nonzero(counts, 0))

    def leave_probabilities(self, counts: DurationCounts) -> np.ndarray:
        """Smoothed towards the kind's overall rate, and that towards the rate of like kinds."""
        label, nesting = counts.columns.T
        group = label * NESTINGS + nesting
        usual = ((np.bincount(group, counts.segments) + 1) / (np.bincount(group, counts.tokens) + 2))[group]
        rate = (counts.segments + usual * 2) / (counts.tokens + 2)
        return (counts.ends + _LENGTH_SMOOTHING * rate[:, None]) / (counts.visits + _LENGTH_SMOOTHING)

    def default_templates(self) -> TemplateSpecs:
        return CHARACTER_TEMPLATES if self.unit == "chars" else WORD_TEMPLATES

    def beam(self, graph: Graph, span_bonus: float) -> Beam:
        """Wide where that is cheap, or where evidence comes a little at a time."""
        return Beam(18.0 if self.unit == "chars" or len(graph.kinds) <= 8 else 9.0, 8, span_bonus)

    def snapshot_rows(self, counters: Counters) -> FeatureScores:
        table, features = counters.table, counters.features
        slots = counters.slots[templates_of(table, counters.slots) < len(features.templates)]
        return score_all_rows(table, slots, features, counters.scorer, len(counters.graph.has_column))

    def load_rows(
        self, stored: StoredRows, graph: Graph
    ) -> tuple[FeatureScores, Callable[[Tokens], Emissions]]:
        columns = len(graph.has_column)
        return stored.read(columns, max_size=columns, low=-1e12, high=1e12), lambda _: NO_EMISSIONS
