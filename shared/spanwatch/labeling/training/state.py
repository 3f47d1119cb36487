"""All that one learner has learned."""

from spanwatch.labeling.counts.structure_counts import read_span_counts, read_topology
from spanwatch.labeling.counts.table import CELLS, new_table
from spanwatch.labeling.estimators.choice import estimator_for
from spanwatch.labeling.features.extractor import FeatureExtractor
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.graph import OUTSIDE
from spanwatch.labeling.structure.segments import KindCatalog
from spanwatch.labeling.structure.topology import Topology
from spanwatch.labeling.training.gradient import TemplateWeights
from spanwatch.labeling.training.prequential import new_prequential_stats
from spanwatch.labeling.training.rehearsal import new_rehearsal
from spanwatch.labeling.training.reservoir import new_reservoir
from spanwatch.labeling.training.vectors.weights import VectorWeights


class LearnerState:
    """`Learner` and `evict` change it, `journal` stores it, and `snapshot_builder` and `summary` read it."""

    def __init__(self, options: Options, extractor: FeatureExtractor, first_record: int) -> None:
        self.options = options
        self.estimator = estimator_for(options)
        self.extractor = extractor
        self.first_record = first_record  # How many records the model had learned before this learner began.

        self.catalog = KindCatalog()
        self.table = new_table()
        self.weights = TemplateWeights.initial(extractor.features.templates)
        self.vector_weights = VectorWeights(extractor)
        self.stats = new_prequential_stats()
        self.reservoir = new_reservoir(options.max_counters, extractor.attribute_columns)
        self.rehearsal = new_rehearsal()
        self.spellings: dict[int, str] = {}  # Of words seen more than once, by key, for people to read.

        self.records_learned = 0
        self.records_retracted = 0
        self.moved_edges = 0
        self.cells_evicted = 0
        self.max_cells = options.max_counters  # Raised only if what is never evicted takes over half of it.

        # Training decodes with a graph that is rebuilt now and then, at set numbers of records learned.
        self.graph_topology = self.topology()
        self.graph_built_at = 0
        self.graph_due_at = 0

    @property
    def records(self) -> int:
        return self.records_learned - self.records_retracted

    @property
    def cells(self) -> int:
        return int(self.table.used[CELLS])

    @property
    def columns(self) -> int:
        """How many score columns its labels need."""
        return OUTSIDE + 1 + len(self.catalog.labels)

    def topology(self) -> Topology:
        return read_topology(self.table, len(self.catalog.kinds))

    def span_counts(self) -> dict[str, int]:
        """By label, in alphabetical order."""
        labels = list(self.catalog.labels)
        return dict(sorted((labels[number], count) for number, count in read_span_counts(self.table).items()))
