"""The tree and its averages against a plain Counter of n-grams."""

import itertools
import random
from collections import Counter
from operator import eq

import numpy as np
import pytest

from spanwatch.events import Detector, Options
from spanwatch.events.baselines.history import History
from spanwatch.events.frames.frame import make_frame
from spanwatch.records import Document
from spanwatch.suffix_tree.document_counts import (
    LEAF,
    MAX_COUNTED_WORDS,
    ROW,
    Counts,
    count_documents,
    most_rows,
)
from spanwatch.suffix_tree.tree import RemovableTree, SuffixTree
from spanwatch.suffix_tree.tree_kernels import EDGE, rehash_in_place
from spanwatch.text.words import occurrences, split


def random_texts(rng, count, letters="abc", longest=12):
    return [" ".join(rng.choices(letters, k=rng.randint(0, longest))) for _ in range(count)]


def grams(words):
    return {tuple(words[i:j]) for i in range(len(words)) for j in range(i + 1, len(words) + 1)}


def frequencies(texts):
    words = split(texts)
    return Counter(gram for i in range(len(texts)) for gram in grams(words.of(i).tolist()))


def add(tree, texts):
    words = split(texts)
    return tree.add(words.word, words.first) + words.first


def rows_of(tree, bounds):
    size = bounds[-1] - bounds[0]
    room = Counts(np.empty(most_rows(tree.nodes.size, size), ROW), np.empty(size, LEAF))
    return count_documents(tree.nodes.used, tree.leaf_parent.data, np.array(bounds), room).rows


def counted(tree, bounds):
    return Counter(dict(rows_of(tree, bounds)[["node", "documents"]].tolist()))


def check(tree, by_node, expected, absent=()):
    for gram, frequency in expected.items():
        ref = tree.locate(np.array(gram, np.uint64))
        assert (by_node[ref] if ref > 0 else int(ref < 0)) == frequency
    assert not any(tree.locate(np.array(gram, np.uint64)) for gram in absent if gram not in expected)


@pytest.mark.parametrize("seed", range(30))
def test_each_batch_has_the_document_frequency_of_every_n_gram(seed):
    rng, tree, seen = random.Random(seed), SuffixTree(), []
    for _ in range(5):
        texts = random_texts(rng, rng.randint(1, 8), "abc"[: 1 + seed % 3])
        seen += texts
        by_node = counted(tree, add(tree, texts))
        check(tree, by_node, frequencies(texts))
    assert not any(
        tree.locate(np.array(g, np.uint64)) for g in frequencies(random_texts(rng, 9)) - frequencies(seen * 9)
    )


@pytest.mark.parametrize("seed", range(30))
def test_removal_leaves_the_tree_of_the_other_documents(seed):
    rng, tree, held, ever = random.Random(seed), RemovableTree(), {}, []
    for _ in range(25):
        texts = random_texts(rng, rng.randint(1, 3), "abcd"[: 1 + seed % 4], 8)
        held.update(enumerate(texts, len(ever)))
        ever += texts
        add(tree, texts)
        for number in rng.sample(sorted(held), rng.randint(0, len(held))):
            tree.remove(number)
            del held[number]
        by_node = sum((counted(tree, bounds) for bounds in tree.bounds.values()), Counter())
        check(tree, by_node, frequencies(list(held.values())), absent=frequencies(ever[-9:]))


def test_removed_documents_give_their_space_back():
    rng, tree, sizes = random.Random(0), RemovableTree(), []
    for step in range(300):
        add(tree, [" ".join(f"{step}x{rng.randrange(9)}" for _ in range(30))])  # Ever new words.
        if step >= 10:
            tree.remove(step - 10)
        sizes.append(tree.nbytes)
    assert max(sizes[100:]) <= 1.1 * max(sizes[:100])


@pytest.mark.parametrize("seed", range(10))
def test_averages_survive_splits_and_a_second_stream(seed):
    rng, options = random.Random(seed), Options("1d", half_life="8d")
    history, frames = History(0, options), []
    for number in range(8):
        texts = {s: sorted({*random_texts(rng, 4, longest=6), "a"} - {""}) for s in "xy"[: 1 + (number > 3)]}
        frames.append({stream: frequencies(own) for stream, own in texts.items()})
        documents = [Document(text, number, None, stream) for stream in texts for text in texts[stream]]
        history.add(make_frame(number, documents))
    fades = np.array([0, 0.5 ** (1 / options.short_frames), 0.5 ** (1 / 8)])
    for gram in {gram for frame in frames for own in frame.values() for gram in own}:
        phrase = (np.array(gram, np.uint64), np.array([0]), np.array([len(gram)]))
        wanted = [
            sum(f.get(s, {}).get(gram, 0) * fades**age for age, f in enumerate(frames[::-1])) for s in "xy"
        ]
        assert history.by_stream.sums(*phrase, history.streams.tags)[0] == pytest.approx(
            np.array(wanted), rel=1e-5
        )
        assert history.all_streams.sums(*phrase, history.streams.tags[:1])[0, 0] == pytest.approx(
            sum(wanted), rel=1e-5
        )


def test_after_a_takeover_the_averages_are_those_of_the_frames_since_its_birth():
    rng, detector, frames = random.Random(0), Detector(frame=1, half_life=4, history=16), []
    for number in range(60):
        texts = sorted({*random_texts(rng, 4, longest=5), "a"} - {""})
        frames.append(frequencies(texts))
        detector.close_frame(number, [Document(text, number) for text in texts])
    elder = detector._tandem.elder
    assert 44 <= elder.start == detector.oldest_frame
    for gram in {gram for frame in frames for gram in frame}:
        sums = elder.all_streams.sums(
            np.array(gram, np.uint64), np.array([0]), np.array([len(gram)]), elder.streams.tags
        )
        wanted = sum(frame[gram] * 0.5 ** (age / 4) for age, frame in enumerate(frames[elder.start :][::-1]))
        assert sums[0, 0, 2] == pytest.approx(wanted, rel=1e-5)


def test_one_word_repeated_and_near_copies_touch_few_nodes():
    tree = SuffixTree()
    assert (
        rows_of(tree, add(tree, ["spam " * 200_000] * 2))["documents"][1:].tolist() == [2] * MAX_COUNTED_WORDS
    )

    base, tree = [f"w{n}" for n in range(600)], SuffixTree()
    texts = [" ".join([*base[: n % 600], f"x{n}", *base[n % 600 + 1 :]]) for n in range(1200)]
    assert rows_of(tree, add(tree, texts))["documents"].max() == 1198
    assert len(rows_of(tree, add(tree, [" ".join(base)]))) <= MAX_COUNTED_WORDS * 600 < tree.nodes.size / 2


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_of_a_long_text_keep_the_averages_of_the_longest_counted_phrases(seed):
    rng, history, seen = random.Random(seed), History(0, Options("1d", half_life="8d")), []
    base = [f"w{n}" for n in range(2 * MAX_COUNTED_WORDS)]
    for number in range(6):
        places = rng.sample(range(len(base)), 4)
        seen.append([" ".join([*base[:at], f"x{number}", *base[at + 1 :], ""]) for at in places])
        history.add(make_frame(number, [Document(text, number) for text in seen[-1]]))
    for start, length in itertools.product(
        range(MAX_COUNTED_WORDS), (MAX_COUNTED_WORDS - 1, MAX_COUNTED_WORDS)
    ):
        phrase = " ".join([*base[start : start + length], ""])
        wanted = sum(
            0.5 ** (age / 8) for age, texts in enumerate(seen[::-1]) for text in texts if phrase in text
        )
        sums = history.all_streams.sums(
            split([phrase]).word, np.array([0]), np.array([length]), history.streams.tags
        )
        assert sums[0, 0, 2] == pytest.approx(wanted, rel=1e-5)


def test_the_store_and_the_index_of_whole_texts_follow_the_frames():
    rng, history, kept, copies = random.Random(0), History(0, Options("1d")), [], []
    for number in range(5):
        pairs = [(text, rng.choice("xy")) for text in ["a", *random_texts(rng, 30, "ab", 3)]]
        documents = [Document(text, number, None, stream) for text, stream in pairs]
        history.add(make_frame(number, documents))
        counts = Counter(pair for pair in sorted(pairs) if pair[0])
        kept += [Document(text, number, None, stream) for text, stream in counts]
        copies += counts.values()
    store = history.store
    assert [store.document(n) for n in range(len(kept))] == kept
    assert np.diff(store.starts.used).tolist() == [len(d.text.split()) + 1 for d in kept]
    assert np.diff(store.copy_starts.used).tolist() == copies
    for (text, stream), count in counts.items():
        sums = history.whole_texts.sums(
            split([text]).digest | 1, np.array([0]), np.array([1]), history.streams.tags
        )
        assert sums[0, history.streams.numbers[stream], 0] == count


@pytest.mark.parametrize("seed", range(20))
def test_a_scan_finds_the_first_place_of_a_phrase(seed):
    rng = random.Random(seed)
    texts, phrase = random_texts(rng, 20, "ab"), " ".join(rng.choices("ab", k=1 + seed % 5))
    words = split(texts)
    found, positions = occurrences(words.word, words.first, split([phrase]).of(0))
    wanted = [(i, text.index(phrase)) for i, text in enumerate(texts) if phrase in text]
    assert list(zip(found.tolist(), words.start[positions].tolist(), strict=True)) == wanted


@pytest.mark.parametrize("kind", [SuffixTree, RemovableTree])
@pytest.mark.parametrize("seed", range(10))
def test_each_position_gets_its_longest_earlier_match_and_where_that_first_was(kind, seed):
    rng, tree, text = random.Random(seed), kind(), []
    for _ in range(4):
        words = split(random_texts(rng, 3))
        base, text = len(text), text + words.word.tolist()
        for at, (length, origin) in enumerate(zip(*tree.match(words.word, words.first), strict=True), base):
            own = text[at : text.index(0, at)]
            shared = [[*map(eq, own, text[earlier:]), False].index(False) for earlier in range(at)]
            assert length == max(shared, default=0)
            assert not length or origin == shared.index(length)


@pytest.mark.parametrize("seed", range(40))
def test_a_grown_table_still_leads_from_each_key_s_home_to_its_child(seed):
    rng = random.Random(seed)
    before, edges = rng.randint(10, 60), np.zeros(rng.randint(61, 120), EDGE)

    def search(table, key):
        slots = ((step + ((key >> 32) * len(table) >> 32)) % len(table) for step in itertools.count())
        return next(slot for slot in slots if table[slot]["child"] == 0 or table[slot]["key"] == key)

    keys = [rng.randrange(2**64) | rng.choice([0, 0, 31 << 59]) for _ in range(before * 7 // 10)]
    for child, key in enumerate(keys, 1):
        edges[search(edges[:before], key)] = key, child
    rehash_in_place(edges, before)
    assert [edges[search(edges, key)]["child"] for key in keys] == list(range(1, len(keys) + 1))
    assert np.count_nonzero(edges["child"]) == len(keys)
