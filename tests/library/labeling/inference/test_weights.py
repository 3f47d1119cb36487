"""A snapshot's lookups, against a dict of rows."""

import numba
import numpy as np
import pytest

from spanwatch.labeling.features.feature_templates import compile_contexts
from spanwatch.labeling.inference.token_scores import add_rows, new_block
from spanwatch.labeling.inference.weights import Weights, index_rows
from spanwatch.native.perfect_hash import find_places, place_of

PATHS = "suffix", "suffix word", "word@1", "opening", "outline", "outline outline@-1"
CONTEXTS = compile_contexts(dict.fromkeys(PATHS, (0.0, 1.0)))
TEMPLATES, TOKENS = len(CONTEXTS.templates), 50


@numba.njit
def places_of(places, keys):
    return [place_of(places, key) for key in keys]


@pytest.mark.parametrize("count", [0, 1, 2, 7, 300, 50_000])
@pytest.mark.parametrize("step", [1, 1 << 7, 1 << 44, 0x2545F4914F6CDD1D])
def test_every_key_has_a_place_of_its_own(count, step):
    keys = np.arange(count, dtype=np.uint64) * np.uint64(step)
    places = find_places(keys)
    assert len({place for place in places_of(places, keys) if place < places.size}) == count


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
    index = index_rows(
        Weights(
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

    block = new_block(index, TEMPLATES, TOKENS)._replace(keys=keys)
    for tokens in (7, 20, 3, TOKENS, TOKENS):  # Sums are remembered, and forgotten when there is no room.
        assert add_rows(index, CONTEXTS, block, tokens) == sum(key not in rows for key in keys[2, :tokens])
        np.testing.assert_allclose(
            block.scores[:tokens, :columns], expected[:tokens], atol=max(scale, 1) / 2000
        )
