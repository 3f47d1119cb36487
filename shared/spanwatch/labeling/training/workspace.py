"""What the kernels of the one pass work with: a decoder, scratch arrays and a cursor."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.features import (
    CONFIDENCE_FEATURES,
    PATH_TOKEN,
)
from spanwatch.labeling.counts.backoff import Scorer, new_scorer
from spanwatch.labeling.counts.counting import (
    GOLD_TAG,
    TrainingBatch,
)
from spanwatch.labeling.counts.table import (
    FeatureBlock,
    Table,
    find_rows,
)
from spanwatch.labeling.decoding.forward_backward import (
    ForwardBackward,
    Transitions,
    new_forward_backward,
)
from spanwatch.labeling.decoding.viterbi import NO_EMISSIONS, Beam, Emissions, new_search
from spanwatch.labeling.features.feature_templates import BLOCK, Features, fill_keys
from spanwatch.labeling.structure.graph import Graph
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.labeling.training.gradient import (
    Decoded,
    Gradient,
    TemplateWeights,
    new_gradient,
)
from spanwatch.labeling.training.prequential import PrequentialStats
from spanwatch.labeling.training.rehearsal import (
    Rehearsal,
)
from spanwatch.labeling.training.reservoir import Reservoir
from spanwatch.labeling.training.vectors.gradient import (
    VectorLearner,
)
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import Tokens

_CACHED_BLOCKS = 16  # A longer record has its keys and slots found anew in each pass over it.

# Where learning stands. A kernel can't grow the table, so it returns for that, and then goes on from here.
CURSOR = np.dtype(
    [
        ("next_record", "i8"),  # In the batch.
        ("records_learned", "i8"),
        ("record", "i8"),  # The one in hand: in the reservoir if `is_rehearsed`, and else in the batch.
        ("is_rehearsed", "?"),
        ("phase", "i8"),
        ("token", "i8"),  # The next one in this phase.
        ("step_share", "f8"),  # How much of a full gradient step it takes.
        ("went_negative", "?"),
        ("rows_needed", "i8"),
        ("cells_needed", "i8"),
        ("retracted_sample", "i8"),  # The reservoir's copy of the record just retracted, or -1.
    ],
    align=True,
)


class TrainingDecoder(NamedTuple):
    """What predicts a record before it is learned, beside the counters themselves."""

    features: Features
    graph: Graph
    transitions: Transitions
    beam: Beam  # Its span bonus is taken from `stats`.
    weights: TemplateWeights
    vectors: VectorLearner
    stats: PrequentialStats
    rehearsal: Rehearsal
    reservoir: Reservoir


class Workspace(NamedTuple):
    sampled: TrainingBatch  # A view of the reservoir.
    block_start: np.ndarray  # int64[_CACHED_BLOCKS]; the batch's token at which each cached block starts
    keys: np.ndarray  # uint64[_CACHED_BLOCKS, templates, BLOCK]
    slots: np.ndarray  # uint32[_CACHED_BLOCKS, templates, BLOCK]
    scorer: Scorer
    scores: np.ndarray  # float32[BLOCK, columns, ROLES]
    spans: np.ndarray  # int32[tokens * depth, 3]
    path: np.ndarray  # PATH_TOKEN[tokens]
    confidence_features: np.ndarray  # float32[tokens * depth, CONFIDENCE_FEATURES]
    no_emissions: Emissions
    posteriors: ForwardBackward
    decoded: Decoded
    gradient: Gradient


def new_workspace(decoder: TrainingDecoder, sampled: TrainingBatch, columns: int, tokens: int) -> Workspace:
    """Scratch for records of up to so many tokens."""
    templates, graph = decoder.features.templates, decoder.graph
    spans = tokens * graph.stacks.shape[1]
    search = new_search(graph, tokens, decoder.beam, True)
    posteriors = new_forward_backward(decoder.transitions, search)
    return Workspace(
        sampled=sampled,
        block_start=np.empty(_CACHED_BLOCKS, np.int64),
        keys=np.empty((_CACHED_BLOCKS, len(templates), BLOCK), np.uint64),
        slots=np.empty((_CACHED_BLOCKS, len(templates), BLOCK), np.uint32),
        scorer=new_scorer(templates, decoder.weights.current, columns),
        scores=np.empty((BLOCK, columns, ROLES), np.float32),
        spans=np.empty((spans, 3), np.int32),
        path=np.empty(tokens, PATH_TOKEN),
        confidence_features=np.empty((spans, CONFIDENCE_FEATURES), np.float32),
        no_emissions=NO_EMISSIONS,
        posteriors=posteriors,
        decoded=Decoded(graph, search, posteriors.posterior, np.empty(tokens, GOLD_TAG)),
        gradient=new_gradient(decoder.weights, columns),
    )


@kernel(inline=True)
def feature_block(
    table: Table, features: Features, work: Workspace, tokens: Tokens, r: int, start: int
) -> FeatureBlock:
    """Up to BLOCK tokens of record `r`, from position `start` on, which is a multiple of BLOCK."""
    first_token, cached = tokens.first[r] + start, start // BLOCK % _CACHED_BLOCKS
    size = min(tokens.first[r + 1] - first_token, BLOCK)
    block = FeatureBlock(start, size, work.keys[cached], work.slots[cached])
    if work.block_start[cached] != first_token:
        work.block_start[cached] = first_token
        fill_keys(features.templates, tokens, r, first_token, size, block.keys)
        find_rows(table, block)
    return block


@kernel(inline=True)
def forget_blocks(work: Workspace) -> None:
    """Empty the cache of blocks, in O(_CACHED_BLOCKS)."""
    for cached in range(_CACHED_BLOCKS):
        work.block_start[cached] = -1
