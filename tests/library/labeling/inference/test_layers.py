"""Laying spans over others, against the obvious loops."""

import random
from itertools import combinations

import numpy as np
import pytest

from spanwatch.labeling.inference.matches.layers import Layer, count_overlaps, lay_over


def overlap(a, b):
    return a[0] < b[1] and b[0] < a[1]


def cross(a, b):
    return a[0] < b[0] < a[1] < b[1] or b[0] < a[0] < b[1] < a[1]


def random_spans(rng, conflict):
    spans = []
    for _ in range(rng.randrange(12)):
        span = (*sorted(rng.sample(range(25), 2)), rng.randrange(3))
        if not any(conflict(span, other) for other in spans):
            spans.append(span)
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def layer(spans):
    return Layer(*np.array(spans, np.int64).reshape(-1, 3).T, np.ones(len(spans), np.float32))


@pytest.mark.parametrize("seed", range(4))
def test_against_loops(seed):
    rng = random.Random(seed)
    for _ in range(100):
        spans, marks = random_spans(rng, cross), random_spans(rng, overlap)
        kept = [s for s in spans if not any(cross(s, m) or (overlap(s, m) and s[2] == m[2]) for m in marks)]
        result = list(zip(*lay_over(layer(spans), layer(marks))[:3], strict=True))
        assert result == sorted(kept + marks, key=lambda span: (span[0], -span[1]))
        assert not any(cross(a, b) for a, b in combinations(result, 2))
        for is_own, counts in zip((True, False), count_overlaps(layer(marks), layer(spans)), strict=True):
            expected = [sum(overlap(s, m) and (s[2] == m[2]) == is_own for s in spans) for m in marks]
            assert counts.tolist() == expected
