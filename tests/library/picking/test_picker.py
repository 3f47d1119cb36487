import random
from itertools import islice

import pytest

from spanwatch import Model
from spanwatch.labeling.evaluation import score
from spanwatch.picking import Picker
from spanwatch.picking.sampling import MAX_STRING_LENGTH, Size, key_of, sample
from spanwatch.records import Span, TrainingRecord


def picks(picker, snapshot=None):
    return iter(lambda: picker.pick(snapshot), None)


def test_near_copies_come_last_and_are_named():
    strings = [f"order {n} has left the depot" for n in range(5)] + ["card declined", "disk is full"]
    chosen = list(picks(Picker(strings)))
    assert sorted(pick.position for pick in chosen) == list(range(7))
    assert {5, 6} < {pick.position for pick in chosen[:3]}
    assert [pick.reason == "near-copy" for pick in chosen] == [False] * 3 + [True] * 4


def test_what_was_taught_is_steered_from():
    strings = ["order 1 has left the depot", "order 2 has left the depot", "card declined"]
    assert Picker(strings).pick().position == 0
    assert Picker(strings, taught=["order 9 has left the depot"]).pick() == (2, "unfamiliar")


def test_a_string_that_a_person_took_is_not_picked():
    picker = Picker(["a b", "c d"])
    picker.take(0)
    assert [pick.position for pick in picks(picker)] == [1]


@pytest.mark.parametrize("strings", [[], [""], ["", " ", "a"], [["a", "b"], [], "c"]])
def test_empty_strings_and_symbols_are_each_picked_once(strings):
    assert sorted(pick.position for pick in picks(Picker(strings, ["", "z"]))) == list(range(len(strings)))


def test_long_sequences_of_few_characters_are_not_near_copies():
    rng = random.Random(0)
    strings = ["".join(rng.choices("ACGT", k=2_000)) for _ in range(5)]
    reasons = [pick.reason for pick in picks(Picker([*strings, strings[0][1:]], tokens="chars"))]
    assert reasons.index("near-copy") == 5


def kinds_of_message(count, seed):
    """Twelve kinds, of which the first is most of the stream. The last has no span."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefghijk", k=6)) for _ in range(48)]
    for kind in rng.choices(range(12), [100] + [2] * 11, k=count):
        before, value = " ".join(words[4 * kind : 4 * kind + 4]) + " ", str(rng.randrange(9_999))
        spans = [Span(len(before), len(before + value), f"field{kind}")] if kind < 11 else []
        yield TrainingRecord(before + value, spans)


def test_picks_teach_more_than_the_first_records_do():
    records = list(kinds_of_message(900, seed=1))
    pool, held_out = records[:600], records[600:]
    picker, picked, first = Picker([record.string for record in pool]), Model(), Model()
    for record in pool[:24]:
        first.learn_batch([record])
        picked.learn_batch([pool[picker.pick(picked.snapshot()).position]])

    def f1(model):
        return score([r.spans for r in held_out], model.label_batch([r.string for r in held_out]))["f1"]

    assert f1(picked) > f1(first) + 0.03


def test_strings_with_no_span_found_are_among_the_picks():
    model = Model()
    for word in ("rain", "snow", "wind", "sun"):
        model.learn_batch(
            [(f"{word} in Oslo", [(len(word) + 4, len(word) + 8, "city")]), ("all is well", [])]
        )
    rng = random.Random(0)
    strings = [f"rain in {''.join(rng.choices('abcdefgh', k=5)).title()}" for _ in range(30)] + ["well"]
    assert model.label("well") == []
    assert "no spans" in [pick.reason for pick in islice(picks(Picker(strings), model.snapshot()), 7)]


@pytest.mark.parametrize("size", [Size(10, 10**6), Size(10**6, 90), Size(1_000, 10**6)])
def test_a_sample_is_the_distinct_strings_with_the_smallest_keys(size):
    strings = [f"text {n % 300:03}" for n in range(900)] + ["", " \t", "x" * (MAX_STRING_LENGTH + 1)]
    expected = sorted(set(strings[:900]), key=key_of)[: min(size.records, size.length // 8)]
    kept, too_long, is_whole = sample((TrainingRecord(string, []) for string in strings), size)
    assert [record.string for record in kept.values()] == expected
    assert (too_long, is_whole) == (1, len(expected) == 300)
