import random

import numpy as np
import pytest

from spanwatch.labeling.confidence.features import PATH_TOKEN, describe_path
from spanwatch.labeling.decoding.backtrace import backtrace, drop_repeats, write_spans
from spanwatch.labeling.decoding.forward_backward import (
    forward_backward,
    new_forward_backward,
    transitions_of,
)
from spanwatch.labeling.decoding.viterbi import Beam, advance, beam_for, new_search
from spanwatch.labeling.structure.graph import MAX_SPLIT_KINDS, NESTINGS
from spanwatch.labeling.structure.roles import MIDDLE
from spanwatch.labeling.structure.segments import Kind, KindCatalog
from spanwatch.records import Span, TrainingRecord
from spanwatch.text.tokens import tokenize
from tests.library.labeling.graphs import cut, random_case, random_spans, roles, tiny_case

EXACT = Beam(np.inf, 1000, 0.0)


def decode(case, beam=EXACT, block=100):
    graph, length = case.graph, len(case.scores)
    search, spans = new_search(graph, length, beam, True), np.empty((3 * length, 3), np.int32)
    for at in range(0, length, block):
        advance(graph, search, beam, at, case.scores[at : at + block], case.emissions)
    found = write_spans(graph, search, backtrace(graph, search, length), spans)
    return search, list(map(tuple, spans[:found].tolist()))


def posteriors(case, beam=EXACT):
    (search, _), odds, length = decode(case, beam), transitions_of(case.graph), len(case.scores)
    sums, found = new_forward_backward(odds, search), np.zeros((length, len(case.kinds), 4))
    forward_backward(case.graph, odds, search, sums, length, case.emissions)
    for t in range(length):
        for entry in range(search.first[t], search.first[t + 1]):
            found[t, search.entries[entry]["kind"]] = sums.posterior[entry]
    return found


@pytest.mark.parametrize("seed", range(120))
def test_the_decoder_finds_a_best_marking(seed):
    case, bonus = tiny_case(seed), [0.0, 1.5, -1.0][seed // 2 % 3]
    best = max(case.score(spans, bonus) for spans in case.all_markings())
    for block in (100, 2):
        _, spans = decode(case, EXACT._replace(span_bonus=bonus), block)
        assert case.score(spans, bonus) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_large_graphs_and_long_strings_match_a_plain_viterbi(seed):
    case = random_case(
        seed, ["abcde", "abc"][seed // 2 % 2], 1 + seed // 2 % 2, 40, 30, [4, 12, 30][seed // 8]
    )
    assert len(case.graph.kinds) > 8
    assert case.score(decode(case, block=7)[1]) == pytest.approx(case.plain_viterbi(), abs=0.01)


@pytest.mark.parametrize("seed", range(36))
def test_split_chains_match_a_plain_viterbi_whatever_the_beam(seed):
    """Chains of odd and even lengths, with segments that cross the fold and that loop."""
    case = random_case(seed, "a", 1, 150, 30, [2, 3, 6, 11, 40, 200][seed // 6])
    case.scores[:, NESTINGS:, MIDDLE] += seed % 4
    assert len(case.graph.kinds) <= MAX_SPLIT_KINDS
    _, spans = decode(case, Beam(0.0, 1, 0.0), block=7)
    assert case.score(spans) == pytest.approx(case.plain_viterbi(), abs=0.01)


@pytest.mark.parametrize("seed", range(24))
def test_a_beam_keeps_to_its_size_and_its_path_stays_inside_it(seed):
    """Scores that are all zero make ties at the edge of the beam."""
    case, beam = random_case(seed, "abcde", 2, 40, 30, 8), Beam(20.0, 1 + seed % 5, 0.0)
    search, spans = decode(case, beam)
    path = [case.kinds.index(kind) for kind, size in cut(spans, 40) for _ in range(size)]
    for t, kind in enumerate(path):
        kept = search.entries["kind"][search.first[t] : search.first[t + 1]]
        assert kind in kept
        assert len(kept) <= beam.kinds


@pytest.mark.parametrize("seed", range(60))
def test_any_beam_gives_a_marking_that_the_graph_allows(seed):
    case = tiny_case(seed)
    for beam in (Beam(0.0, 1, 0.0), Beam(2.0, 2, 0.0), Beam(np.inf, 1, 0.0)):
        assert case.score(decode(case, beam)[1]) > -1e3


@pytest.mark.parametrize("seed", range(60))
def test_posteriors_equal_sums_over_all_markings(seed):
    case = tiny_case(seed)
    length, every = len(case.scores), case.all_markings()
    weights = np.exp([case.score(spans) for spans in every])
    expected = np.zeros((length, len(case.kinds), 4))
    for spans, share in zip(every, weights / weights.sum(), strict=True):
        if share:
            path = [
                (case.kinds.index(kind), role) for kind, size in cut(spans, length) for role in roles(size)
            ]
            for t, (kind, role) in enumerate(path):
                expected[t, kind, role] += share

    np.testing.assert_allclose(posteriors(case), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_the_chances_of_a_found_span_s_edges_equal_sums_over_all_markings(seed):
    case = tiny_case(seed)
    (search, found), odds, length = decode(case), transitions_of(case.graph), len(case.scores)
    sums, path, every = new_forward_backward(odds, search), np.zeros(length, PATH_TOKEN), case.all_markings()
    forward_backward(case.graph, odds, search, sums, length, case.emissions)
    describe_path(case.graph, search, sums, backtrace(case.graph, search, length), path)
    weights = np.exp([case.score(spans) for spans in every])
    assert path["role"].tolist() == [role for _, size in cut(found, length) for role in roles(size)]
    for start, end, _ in found:
        opens = [any(start == a for a, *_ in spans) for spans in every]
        closes = [
            any(end in span[:2] for span in spans) and any(a < end <= b for a, b, _ in spans)
            for spans in every
        ]
        assert path[start]["opening"] == pytest.approx(np.average(opens, weights=weights), abs=1e-4)
        assert path[end - 1]["closing"] == pytest.approx(np.average(closes, weights=weights), abs=1e-4)


@pytest.mark.parametrize("seed", range(18))
def test_posteriors_over_long_chains_match_a_plain_forward_backward(seed):
    labels, depth = [("ab", 1), ("a", 2), ("a", 1)][seed // 2 % 3]
    case = random_case(seed, labels, depth, 100, 40, [12, 25, 200][seed // 6])
    np.testing.assert_allclose(posteriors(case), case.plain_posteriors(), atol=2e-3)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("beam", [EXACT, Beam(9.0, 8, 4.0), Beam(0.0, 1, -2.0)])
def test_posteriors_stay_in_range_under_wild_scores(seed, beam):
    case = random_case(seed, *[("abc", 2), ("a", 1)][seed // 6], 300, 40, 90)
    chances = posteriors(case._replace(scores=case.scores * [10, 100, 1e4][seed % 3]), beam)
    assert -0.01 < chances.min() <= chances.max() < 1.01
    np.testing.assert_allclose(chances.sum((1, 2)), 1, atol=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_posteriors_add_up_when_the_scores_come_to_favor_paths_that_the_beam_drops(seed):
    """Learning changes the scores after the search, and its gradient must add up to zero."""
    case = random_case(seed, "ab", 3, 200, 40, 12)
    (search, _), odds = decode(case, Beam(9.0, 8, 0.0)), transitions_of(case.graph)
    kinds = search.entries["kind"][: search.first[-1]]
    search.entry_scores[: len(kinds)] += np.random.default_rng(seed).normal(0, 8, (len(case.kinds), 1))[kinds]
    sums = new_forward_backward(odds, search)
    forward_backward(case.graph, odds, search, sums, 200, case.emissions)
    np.testing.assert_allclose(
        np.add.reduceat(sums.posterior[: search.first[-1]].sum(1), search.first[:-1]), 1, atol=0.01
    )


def test_repeats_are_dropped():
    spans = [(0, 3, 1), (0, 2, 1), (0, 2, 0), (0, 2, 1), (2, 3, 1), (2, 3, 1)]
    array = np.array(spans, np.int32)
    assert list(map(tuple, array[: drop_repeats(array)].tolist())) == list(dict.fromkeys(spans))


def test_a_long_string_keeps_fewer_kinds():
    assert beam_for(100, Beam(7.0, 8, 0.0)).kinds == 8
    assert beam_for(2_000_000, Beam(7.0, 8, 0.0)).kinds == 4


@pytest.mark.parametrize("seed", range(30))
def test_segments_match_a_plain_cut(seed):
    rng, catalog = random.Random(seed), KindCatalog()
    cases = [(size, random_spans(rng, 0, size, "abc", 4)) for size in (rng.randint(0, 9) for _ in range(8))]
    records = [TrainingRecord(["x"] * size, [Span(*span) for span in spans]) for size, spans in cases]
    alignment, segments = catalog.cut(records, tokenize([record.string for record in records]))
    names = [*catalog.labels, -1]
    kinds = [
        Kind(tuple(names[n] for n in stack), opened, names[closed]) for stack, opened, closed in catalog.kinds
    ]
    assert not alignment.refused
    for r, (size, spans) in enumerate(cases):
        own = range(segments.first[r], segments.first[r + 1])
        assert [(kinds[segments.kind[s]], segments.length[s]) for s in own] == cut(spans, size)
