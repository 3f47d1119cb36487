import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch.labeling.evaluation import score
from spanwatch.nesting import walk
from spanwatch.records import Span

spans = st.lists(
    st.builds(
        lambda a, n, label: Span(a, a + n, label), st.integers(0, 6), st.integers(1, 4), st.sampled_from("ab")
    ),
    max_size=4,
)


def test_a_case_worked_by_hand():
    truth = [[Span(0, 4, "city"), Span(5, 9, "zip")], [Span(0, 2, "city")], []]
    found = [[Span(0, 4, "city"), Span(5, 7, "zip")], [Span(0, 2, "zip"), Span(3, 4, "zip")], []]
    summary = score(truth, found)
    assert [summary[name] for name in ("precision", "recall", "f1")] == [1 / 4, 1 / 3, 2 / 7]
    assert (summary["overlap"], summary["mean_overlap"]) == (6 / 13, (6 / 8 + 0 + 1) / 3)
    assert summary["labels"]["city"]["overlap"] == 4 / 6
    assert summary["perfect_records"] == 1
    assert summary["confusions"] == [{"true": "city", "found": "zip", "spans": 1}]


@given(st.lists(st.tuples(spans, spans), min_size=1, max_size=4))
def test_overlap_equals_counting_every_position(pairs):
    def positions(spans):
        return {(at, span.label) for span in spans for at in range(span.start, span.end)}

    sizes = [(len(positions(a) & positions(b)), len(positions(a) | positions(b))) for a, b in pairs]
    summary = score(*zip(*pairs, strict=True))
    assert summary["overlap"] == sum(both for both, _ in sizes) / max(sum(either for _, either in sizes), 1)
    mean = sum(both / either if either else 1 for both, either in sizes) / len(sizes)
    assert summary["mean_overlap"] == pytest.approx(mean)


@given(spans, st.booleans(), st.integers(0, 4), st.integers(5, 12))
def test_a_walk_shows_all_the_text_once_and_closes_what_it_opens(spans, as_symbols, start, end):
    string = list("abcdefgh") if as_symbols else "abcdefgh"
    text, opened = "", []
    for step, part in walk(string, spans, start, end):
        if step == "text":
            text += part
        elif step == "open":
            opened.append(part)
        else:
            assert opened.pop() is part
    assert text == (" " if as_symbols else "").join(string[start:end])
    assert opened == []
