"""An event's documents: the most typical ones, and what else they have in common."""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.grouping.clustering import MAX_PHRASE_WORDS
from spanwatch.native.jit import kernel, prefetch
from spanwatch.suffix_tree.document_counts import LONGEST, counted_node
from spanwatch.text.words import digest_of, occurrences

MAX_EXAMPLES, MAX_PHRASES = 3, 10
CONTEXT = np.dtype(
    [
        ("key", np.uint64),  # A hash of the fewest words that lead there if most documents hold it; else 0.
        ("position", np.int64),
        ("length", np.int32),  # 0 if it is only ever the end of a longer phrase.
        ("node", np.int32),
    ]
)
_SAMPLE = 24  # So many documents stand for a larger event.
_FEWEST = 3  # Documents that hold a phrase of the context.
_MAX_CONTEXT = 100
_CONTEXT_EVIDENCE = 6  # A log likelihood ratio.
_VISIT = np.dtype(
    [("before", np.uint64)]  # The word before it, while that has always been the same; else 0.
    + [(name, np.int32) for name in ("node", "position", "documents", "repeats", "last")],
    align=True,
)


class Corpus(NamedTuple):
    """A generation's documents, numbered as in its ledger."""

    nodes: np.ndarray  # These four are of the index of all streams,
    tally: np.ndarray
    leaf_parent: np.ndarray
    word: np.ndarray
    tagged: np.ndarray  # and this is the text of the one that keeps them apart.
    starts: np.ndarray
    copy_starts: np.ndarray
    window: int  # The first document over which a gradual rise is counted,
    present: int  # and the first of the last frame.
    volume: float  # The decayed number of all documents.


@kernel(allocates=True)
def find_earlier(corpus: Corpus, position: int, length: int, stream: int) -> tuple:
    """The window's documents before the last frame that hold one of its phrases, and where each does.

    They are of one stream, or of any if that is -1.
    """
    text = corpus.word if stream < 0 else corpus.tagged
    phrase = text[corpus.starts[corpus.present] + position :][:length]
    documents, positions = occurrences(text, corpus.starts[corpus.window : corpus.present + 1], phrase)
    for i in range(len(documents)):
        documents[i] += corpus.window
    return documents, positions


@kernel(inline=True)
def _has_other_words(phrase: np.ndarray, said: np.ndarray) -> bool:
    others = 0
    for word in phrase:
        is_other = True
        for used in said:
            is_other &= word != used
        others += is_other
    return others > 0


@kernel(allocates=True)
def study_events(memes: tuple, leaders: np.ndarray, copies: np.ndarray, corpus: Corpus) -> tuple:
    """For the fields of `Memes`, and each one's event or -1.

    Returns a row for each event, then the hashes and the context that its rows divide. A row has the event's
    documents, copies included; where its keys end, and then its mentions; where its context ends; and up to
    MAX_EXAMPLES documents, then -1s: those of its first meme that hold the most of the others.
    Keys are those of its first MAX_PHRASES memes. Mentions are the keys that most of its documents hold.
    Context is a position, a length and a node for each whole phrase of `find_context`, unless it only
    repeats words from the start of the first meme.
    A gradual rise also has the documents and the mentions of `find_earlier`.
    """
    table, documents, keys = memes
    events = 0
    for meme, leader in enumerate(leaders):
        events += leader == meme
    rows = np.empty((events, 4 + MAX_EXAMPLES), np.int64)
    context = np.empty((events * _MAX_CONTEXT, 3), np.int64)
    hashes = np.empty(2 * (events * _MAX_CONTEXT + len(keys)), np.uint64)
    held, own = np.zeros(len(copies), np.int32), np.empty(len(copies), np.int64)
    words = corpus.word[corpus.starts[corpus.present] :]
    event = n = told = 0
    for first, lead in enumerate(table):
        if leaders[first] != first:
            continue
        members = 0
        for meme in range(first, len(table)):
            if leaders[meme] == first:
                for document in documents[table[meme].low : table[meme].high]:
                    held[document] += 1
                members += 1
                for key in keys[table[meme].key_low : table[meme].key_high * (members <= MAX_PHRASES)]:
                    hashes[n], n = key, n + 1
        rows[event, 1] = n
        size = total = 0
        for document in range(len(held)):
            if held[document]:
                own[size], size, total = document, size + 1, total + copies[document]
        for i in range(MAX_EXAMPLES):
            best = documents[lead.low]
            for document in documents[lead.low : lead.high]:
                if (held[document], best) > (held[best], document):
                    best = document
            rows[event, 4 + i], held[best] = best if held[best] else -1, 0
        for i in range(size):
            held[own[i]], own[i] = 0, own[i] + corpus.present

        said = words[lead.position :][: min(lead.length, MAX_PHRASE_WORDS)]
        for phrase in find_context(corpus, own[:size]):
            hashes[n], position = phrase.key, phrase.position - corpus.starts[corpus.present]
            context[told, 0], context[told, 1], context[told, 2] = position, phrase.length, phrase.node
            n += phrase.key != 0
            told += _has_other_words(words[position:][: phrase.length], said)
        for meme in range(first, len(table)):
            if leaders[meme] == first and 2 * (table[meme].high - table[meme].low) > size:
                for key in keys[table[meme].key_low : table[meme].key_high]:
                    hashes[n], n = key, n + 1
        if lead.gradual:
            earlier, _ = find_earlier(
                corpus, np.int64(lead.position), np.int64(lead.length), np.int64(lead.stream)
            )
            for document in earlier:
                total += corpus.copy_starts[document + 1] - corpus.copy_starts[document]
            for phrase in find_context(corpus, earlier):
                hashes[n], n = phrase.key, n + (phrase.key != 0)
        rows[event, 0], rows[event, 2], rows[event, 3] = total, n, told
        event += 1
    return rows, hashes[:n], context[:told]


@kernel(allocates=True)
def find_context(corpus: Corpus, documents: np.ndarray) -> np.ndarray:
    """CONTEXT: phrases in a quarter of a sample of these documents, at twice their usual rate or more.

    The most telling come first.
    """
    nodes, tally, leaf_parent, word = corpus[:4]
    sample, first = documents[:: max((len(documents) + _SAMPLE - 1) // _SAMPLE, 1)], corpus.starts
    if len(sample) < _FEWEST:
        return np.empty(0, CONTEXT)
    words = rows = 0
    for document in sample:
        words += first[document + 1] - first[document]
        for leaf in range(first[document], first[document + 1] - 1):
            prefetch(nodes, leaf_parent[leaf])
    visits = np.empty(min(words * LONGEST, len(nodes)), _VISIT)
    for document in sample:
        for leaf in range(first[document], first[document + 1] - 1):
            above = counted_node(nodes, leaf_parent[leaf])
            before = word[leaf - 1]  # The last word is a 0, like any text's end.
            while above != 0:
                if nodes[above].mark >= rows or visits[nodes[above].mark].node != above:
                    new, nodes[above].mark = visits[rows], rows
                    new.node, new.position, new.before = above, leaf, before
                    new.documents, new.repeats, new.last = 0, 0, -1
                    rows += 1
                visit = visits[nodes[above].mark]
                if visit.before != before:
                    visit.before = 0
                if visit.last == document:
                    visit.repeats += 1
                    break
                visit.documents, visit.last = visit.documents + 1, document
                above = nodes[above].parent
    found, scores = np.empty(rows, CONTEXT), np.empty(rows)
    n = 0
    for visit in visits[:rows]:
        node, count = nodes[visit.node], visit.documents
        if count >= max(_FEWEST, len(sample) / 4) and node.depth <= MAX_PHRASE_WORDS:
            lift = count / len(sample) / (tally[visit.node].long / corpus.volume)
            evidence = count * (math.log(lift) - 1 + 1 / lift)
            if lift >= 2 and evidence >= _CONTEXT_EVIDENCE:
                new, fewest = found[n], nodes[node.parent].depth + 1 if 2 * count > len(sample) else 0
                new.key, new.position = digest_of(word, visit.position, fewest), visit.position
                new.length, new.node = node.depth if visit.before == 0 else 0, visit.node
                # What documents say again and again is their topic. Of equals, the longest is best.
                scores[n] = evidence * (1 + math.log1p(visit.repeats / count)) + node.depth * 1e-6
                n += 1
    best = np.empty(min(n, _MAX_CONTEXT), CONTEXT)
    for i in range(len(best)):
        top = 0
        for other in range(n):
            top = other if scores[other] > scores[top] else top
        best[i], scores[top] = found[top], 0
    return best
