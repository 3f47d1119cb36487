"""A snapshot's lookups, against a dict of rows."""

import numba
import numpy as np
import pytest

from spanwatch.labeling.counts.backoff import FeatureScores
from spanwatch.labeling.features.feature_templates import compile_features
from spanwatch.labeling.inference.score_index import index_scores
from spanwatch.labeling.inference.token_scores import new_score_block, score_block
from spanwatch.native.perfect_hash import build_perfect_hash, slot_of

NAMES = "suffix", "suffix word", "word@1", "opening", "outline", "outline outline@-1"
FEATURES = compile_features(dict.fromkeys(NAMES, (0.0, 1.0)))
TEMPLATES, TOKENS = len(FEATURES.templates), 50


@numba.njit
def slots_of(table, keys):
    return [slot_of(table, key) for key in keys]


@pytest.mark.parametrize("count", [0, 1, 2, 7, 300, 50_000])
@pytest.mark.parametrize("step", [1, 1 << 7, 1 << 44, 0x2545F4914F6CDD1D])
def test_every_key_has_a_slot_of_its_own(count, step):
    keys = np.arange(count, dtype=np.uint64) * np.uint64(step)
    table = build_perfect_hash(keys)
    assert len({slot for slot in slots_of(table, keys) if slot < table.size}) == count


@pytest.mark.parametrize("seed", range(20))
def test_scores_are_the_sums_of_their_rows(seed):
    draws = np.random.default_rng(seed)
    low, columns, scale = [0, 6][seed % 2], draws.choice([7, 8, 11, 40, 300]), draws.choice([0.01, 5, 1e9])
    keys = (
        draws.integers(1, 1 << 57, 8, np.uint64)[draws.integers(0, 8, (TEMPLATES, TOKENS))] << 7
        | np.arange(TEMPLATES, dtype=np.uint64)[:, None]
    )
    keys[0], rows = keys[0, 0], {}
    for key in np.unique(keys[1:])[::2]:
        size = min(draws.choice([0, 1, 2, 3, 4, 5, 9, columns]), columns - low)
        # Of one sign, and near the largest, so that sums come close to overflowing.
        rows[key] = (
            np.sort(draws.choice(range(low, columns), size, replace=False)),
            draws.uniform(0.9, 1, (size, 4)) * scale * (-1) ** (seed // 2),
        )
    own, weights = zip(*rows.values(), strict=True)
    index = index_scores(
        FeatureScores(
            np.array(list(rows)),
            np.int32([*map(len, own)]),
            np.int32(np.concatenate(own)),
            np.float32(np.concatenate(weights)),
        ),
        columns,
    )
    expected = np.zeros((TOKENS, columns, 4))
    for (_, t), key in np.ndenumerate(keys):
        if key in rows:
            expected[t, rows[key][0]] += rows[key][1]

    block = new_score_block(index, TEMPLATES, TOKENS)._replace(keys=keys)
    for tokens in (7, 20, 3, TOKENS, TOKENS):  # Sums are remembered, and forgotten when there is no room.
        assert score_block(index, FEATURES, block, tokens) == sum(key not in rows for key in keys[2, :tokens])
        np.testing.assert_allclose(
            block.scores[:tokens, :columns], expected[:tokens], atol=max(scale, 1) / 2000
        )
