import random

import pytest

from spanwatch import BadRecord, Document, find_reuse
from spanwatch.reuse import _long_matches
from spanwatch.suffix_tree.tree import RemovableTree
from spanwatch.text.words import split
from tests.library.events.streams import DAY, START


def words(name, count=15):
    return " ".join(f"{name}{n}" for n in range(count))


def credits(passages):
    return [(p.text, p.first.id, [copy.id for copy in p.copies]) for p in passages]


def test_the_earliest_document_had_it_first_and_offsets_point_at_it():
    late = Document(f"As they put it: {words('P').replace(' ', ', ')}.", START + 9, "late")
    (passage,) = find_reuse([late, Document(f"intro {words('p')} outro", START, "early")])
    assert (credits([passage]), passage.words, passage.documents) == (
        [(words("p"), "early", ["late"])],
        15,
        2,
    )
    assert late.text[passage.copies[0].start : passage.copies[0].end] == words("P").replace(" ", ", ")


def test_a_copy_of_a_copy_is_credited_to_the_source():
    both = f"{words('p')} {words('q', 20)}"
    assert credits(find_reuse([words("p"), both, both])) == [
        (words("p"), 0, [1, 2]),
        (words("q", 20), 1, [2]),
    ]


def test_short_passages_and_a_document_that_repeats_itself_are_no_reuse():
    assert (
        find_reuse([words("p", 11), words("p", 11), f"{words('q')} {words('q')}", ""]) == find_reuse([]) == []
    )


@pytest.mark.parametrize("seed", range(30))
def test_matches_are_those_of_a_plain_search(seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices("ab", k=rng.randint(0, 25))) for _ in range(6)]
    found = split([" ".join(text) for text in texts])
    wanted = []
    for number, text in enumerate(texts):
        earlier, at = "".join(other + "$" for other in texts[:number]), 0
        while at < len(text):
            length = max(n for n in range(len(text) - at + 1) if text[at : at + n] in earlier)
            if length >= 4:
                wanted.append([len(earlier) + at, length, earlier.index(text[at : at + length])])
            at += length if length >= 4 else 1
    assert _long_matches(*RemovableTree().match(found.word, found.first), found.first, 4).tolist() == wanted


def test_a_window_forgets_old_documents():
    documents = [Document(words("p"), START + day * DAY, day) for day in (0, 10, 12)]
    assert credits(find_reuse(documents, window="5d")) == [(words("p"), 10, [12])]


def test_a_small_budget_finds_near_copies_and_says_what_it_misses(caplog, tmp_path):
    texts = [words(f"t{n // 2}x", 40) for n in range(1000)] + [words("t0x", 40)]
    passages = find_reuse(texts, memory="1MB", directory=tmp_path)
    assert sorted((p.first.id, *(c.id for c in p.copies)) for p in passages) == [
        (n, n + 1) for n in range(0, 1000, 2)
    ]
    assert "raise memory" in caplog.text
    with pytest.raises(BadRecord, match="raise memory"):
        find_reuse([words("p", 3000)], memory="1MB")


def test_one_word_repeated_is_quick():
    assert find_reuse(["spam " * 200_000] * 2)[0].words == 200_000
