"""Memes, events and their context against slow, obvious versions."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

from spanwatch.events import Detector, Options
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.volumes import ALL_STREAMS
from spanwatch.events.frames.frame import make_frame
from spanwatch.events.grouping.clustering import event_documents, link_memes
from spanwatch.events.grouping.context import find_context
from spanwatch.events.grouping.memes import MEME, Memes
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.surges import Surges
from spanwatch.events.reporting.surges import corpus_of
from spanwatch.records import Document
from spanwatch.text.words import split
from tests.library.events.streams import DAY, START, background, planted


def as_memes(sets, keys):
    table = np.zeros(len(sets), MEME)
    for low, high, parts in (("low", "high", sets), ("key_low", "key_high", keys)):
        table[high] = np.cumsum([len(part) for part in parts])
        table[low][1:] = table[high][:-1]
    return Memes(table, np.array([*itertools.chain(*sets)]), np.array([*itertools.chain(*keys)], np.uint64))


@pytest.mark.parametrize("seed", range(30))
def test_memes_join_by_single_linkage_or_a_key_then_by_containment(seed):
    rng = random.Random(seed)
    sets = [set(rng.sample(range(30), rng.randint(1, 9))) for _ in range(9)]
    keys, event = [[rng.randrange(1, 40)] for _ in range(9)], list(range(9))
    for _, (a, b) in itertools.product(range(9), itertools.combinations(range(9), 2)):
        if 1 - len(sets[a] & sets[b]) / len(sets[a] | sets[b]) <= 0.75 or keys[a] == keys[b]:
            event[a] = event[b] = min(event[a], event[b])
    holder = {}
    for first in sorted(set(event)):
        hosts = [holder[document] for document in sets[first] if document in holder]
        host = next((host for host in hosts if 2 * hosts.count(host) > len(sets[first])), first)
        for meme in [meme for meme in range(9) if event[meme] == first]:
            event[meme] = host
            holder = dict.fromkeys(sets[meme], host) | holder
    assert link_memes(as_memes(sets, keys), np.ones(30, np.int64)).tolist() == event


def after_news(seed):
    """A detector whose last frame has two surges, and all its documents."""
    detector, frames = Detector(frame="1d"), [background([n], seed=seed + n) for n in range(9)]
    frames[-1] += planted(8, f"bridge {seed} fell down", 12) + planted(8, "bags lost", 9) * 2
    for number, documents in enumerate(frames):
        detector.close_frame(START + number * DAY, documents)
    return detector, frames


def grams(text):
    words = text.split()
    return {" ".join(words[i:j]) for i, j in itertools.combinations(range(len(words) + 1), 2)}


def phrase_at(frame, position, length):
    number = frame.words.first.searchsorted(position, "right") - 1
    return " ".join(frame.documents[number].text.split()[position - frame.words.first[number] :][:length])


@pytest.mark.parametrize("seed", range(5))
def test_a_meme_has_the_documents_that_hold_its_phrase_and_the_keys_of_its_parts(seed):
    detector, _ = after_news(seed)
    memes, frame = Surges(detector._tandem.elder, Muted([])).memes(math.inf), detector._tandem.elder.frame
    assert {f"bridge {seed} fell down", "bags lost"} <= {
        phrase_at(frame, m.position, m.length) for m in memes.each()
    }
    for meme in memes.each():
        phrase = phrase_at(frame, meme.position, meme.length)
        holders = [n for n, document in enumerate(frame.documents) if phrase in grams(document.text)]
        assert sorted(memes.documents[meme.low : meme.high]) == holders
        if phrase == "bags lost":  # The fewest words that lead to each of its two nodes.
            assert set(memes.keys[meme.key_low : meme.key_high]) >= set(split(["bags", "lost"]).digest)


@pytest.mark.parametrize("seed", range(10))
def test_an_event_has_its_documents_examples_and_context(seed):
    rng, (detector, frames) = random.Random(seed), after_news(seed)
    history = detector._tandem.elder
    frame, corpus, long = history.frame, corpus_of(history), Counter()
    for age, documents in enumerate(frames[::-1]):
        for text in {document.text for document in documents}:
            long.update(dict.fromkeys(grams(text), 0.5 ** (age / 30)))
    news = [n for n, document in enumerate(frame.documents) if "bridge" in document.text]
    sets, members = [rng.sample(sorted({*news, 0, 1, 2}), rng.randint(1, 8)) for _ in range(6)], [1, 2, 4]
    own = event_documents(as_memes(sets, [[1]] * 6), np.array(members), frame.copies)
    held = Counter(document for meme in members for document in sets[meme])
    assert (own.documents.tolist(), own.copies) == (sorted(held), frame.copies[list(held)].sum())
    assert own.typical.tolist() == sorted(sets[1], key=lambda d: (-held[d], d))[:3]

    counts, distinctive = Counter(gram for n in held for gram in grams(frame.documents[n].text)), set()
    for gram, count in counts.items():
        lift = count / len(held) / (long[gram] / corpus.volume)
        if count >= max(3, len(held) / 4) and lift >= 2 and count * (math.log(lift) - 1 + 1 / lift) >= 6:
            distinctive.add(gram)
    first = history.store.first_of_frame(8)
    context = find_context(corpus, own.documents + first)[["position", "length"]].tolist()
    found = {phrase_at(frame, at - corpus.starts[first], length) for at, length in context if length}
    assert found <= distinctive
    assert all(any(gram in grams(phrase) for phrase in found) for gram in distinctive)


@pytest.mark.parametrize("seed", range(5))
def test_a_history_finds_the_earlier_documents_of_a_window_and_a_stream(seed):
    rng, history, frames = random.Random(seed), History(0, Options("1d")), []
    for number in range(6):
        texts = [" ".join(rng.choices("abcd", k=3)) for _ in range(30)]
        frames.append(make_frame(number, [Document(text, number, None, rng.choice("xy")) for text in texts]))
        history.add(frames[-1])
    before = [
        (age, document, copies)
        for age, frame in enumerate(frames[:-1])
        for document, copies in zip(frame.documents, frame.copies, strict=True)
    ]
    phrase, document = frames[-1].words.word[:2], frames[-1].documents[0]
    for stream, names in ((ALL_STREAMS, "xy"), (history.stream[0], document.stream)):
        wanted = {
            n: copies
            for n, (age, d, copies) in enumerate(before)
            if age >= 2 and d.stream in names and document.text[:3] in d.text
        }
        found = history.find(phrase, range(2, 5), stream).texts
        assert (found.tolist(), history.store.count_copies(found)) == (list(wanted), sum(wanted.values()))
