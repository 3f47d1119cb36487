"""All that differs between the default model and the paper's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.counts.backoff import FeatureScores, Scorer
from spanwatch.labeling.counts.table import Table
from spanwatch.labeling.decoding.viterbi import Beam, Emissions
from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.features.feature_templates import Features, TemplateSpecs
from spanwatch.labeling.structure.graph import Graph
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.labeling.structure.topology import DurationCounts
from spanwatch.text.tokens import Tokens, Unit


class Counters(NamedTuple):
    """What a snapshot's rows are estimated from."""

    table: Table
    slots: np.ndarray  # int64; all that are in use, by rising key
    features: Features
    scorer: Scorer
    graph: Graph
    kind_numbers: np.ndarray  # The graph's kinds in the catalog.


class StoredRows(msgspec.Struct):
    """`FeatureScores` as a snapshot holds them."""

    key: Array
    size: Array
    column: Array
    scores: Array

    def read(self, columns: int, max_size: int, low: float, high: float) -> FeatureScores:
        key = self.key.read(np.uint64, -1, low=1)
        require((key[1:] > key[:-1]).all())
        size = self.size.read(np.int32, len(key), low=0, high=max_size)
        column = self.column.read(np.int32, int(size.sum()), low=0, high=columns - 1)
        return FeatureScores(
            key, size, column, self.scores.read(np.float32, len(column), ROLES, low=low, high=high)
        )


class Estimator(ABC):
    """It holds no state. Its first two methods make it a `topology.Smoothing`."""

    is_generative: ClassVar[bool]
    """Whether it only counts, by state too, and takes no gradient steps."""

    max_rebuild_interval: ClassVar[float]
    """The most records between two rebuilds of the graph that training decodes with."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    @abstractmethod
    def transition_prior(self, counts: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def leave_probabilities(self, counts: DurationCounts) -> np.ndarray: ...

    @abstractmethod
    def default_templates(self) -> TemplateSpecs: ...

    @abstractmethod
    def beam(self, graph: Graph, span_bonus: float) -> Beam:
        """Training and labeling share it: a narrower one would inflate the posteriors behind confidence."""

    @abstractmethod
    def snapshot_rows(self, counters: Counters) -> FeatureScores:
        """What a snapshot stores."""

    @abstractmethod
    def load_rows(
        self, stored: StoredRows, graph: Graph
    ) -> tuple[FeatureScores, Callable[[Tokens], Emissions]]:
        """The scores to look up for a token's features, and a function that gives a batch's emissions."""
