"""What the model looks at. A template narrows its parent by one fact, and backs off to it."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.table import child_key
from spanwatch.labeling.envelope import require
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import FACETS, OUTLINE, PREFIX, SHAPE, SUFFIX, Tokens

WORD, OPENING = FACETS, FACETS + 1
FACTS = {
    "word": WORD,
    "shape": SHAPE,
    "outline": OUTLINE,
    "prefix": PREFIX,
    "suffix": SUFFIX,
    "opening": OPENING,  # The word at this offset from the string's start.
}
TEMPLATE = np.dtype(
    [
        ("parent", "i4"),
        ("offset", "i4"),
        ("fact", "i4"),
        ("scope", "i4"),
        ("trust", "f4"),
        ("smoothing", "f4"),
    ]
)
# A template's scope is all that its context depends on. OUTLINES are those of a token and its neighbors.
STRING, TOKEN, OUTLINES, NEIGHBORS = range(4)
BLOCK = 128  # Tokens whose keys and scores are held at once.
_BEYOND = np.uint64(1 << 32)

# Rows that describe no token take the templates from the top down.
EDGES, LENGTHS, SPANS, FINGERPRINTS, STATES = range(63, 58, -1)

Paths = dict[str, tuple[float, float]]
"""Templates, each a path of `fact@offset` steps, with the trust that its counts start with and the number of
tokens that its parent's estimate is worth. A model keeps its own, so the defaults can change freely.
"""
WORD_PATHS: Paths = {
    "suffix": (0.5, 1.0),
    "suffix word": (0.5, 1.0),
    "suffix word word@-1": (0.4, 1.0),
    "suffix word word@-1 word@1": (0.1, 1.0),
    "suffix word word@1": (0.15, 1.0),
    "prefix": (0.0, 1.0),
    "outline": (0.3, 1.0),
    "outline shape": (0.2, 1.0),
    "outline outline@-1": (0.2, 1.0),
    "outline outline@1": (0.1, 1.0),
    "word@-1": (0.1, 1.0),
    "word@-1 word@-2": (0.0, 1.0),
    "word@1": (0.1, 1.0),
    "opening": (0.0, 1.0),
}
# A character with the zero to five before it. Along a segment, what each step back adds comes to the
# likelihood ratio of a Markov chain of that order. Heavy smoothing silences orders that the data can't fill.
CHARACTER_PATHS: Paths = {
    "outline": (0.2, 40.0),
    "outline outline@-1": (0.2, 40.0),
    "word": (0.5, 2.0),
    "word word@1": (0.1, 20.0),
    "word word@-1": (0.5, 2.0),
    "word word@-1 word@-2": (0.5, 10.0),
    "word word@-1 word@-2 word@-3": (0.5, 20.0),
    "word word@-1 word@-2 word@-3 word@-4": (0.5, 40.0),
    "word word@-1 word@-2 word@-3 word@-4 word@-5": (0.5, 40.0),
}
PAPER_PATHS: Paths = {"word": (0.0, 1.0)}


class Contexts(NamedTuple):
    templates: np.ndarray  # TEMPLATE[]; parents come first, and 0 is the empty context
    word: int  # The template that stands for the token alone.


def compile_contexts(paths: Paths) -> Contexts:
    names = ["", *paths]
    templates = np.zeros(len(names), TEMPLATE)
    templates["smoothing"], templates["scope"] = 1, STRING
    for i, (path, (trust, smoothing)) in enumerate(paths.items(), 1):
        parent, _, step = path.rpartition(" ")
        fact, _, offset = step.partition("@")
        require(i < STATES and abs(trust) < 100 and 0.01 < smoothing < 1e6)
        above, distance = names.index(parent, 0, i), int(offset or 0)
        scope = STRING if fact == "opening" else NEIGHBORS if distance else TOKEN
        scope = scope if not above or templates[above]["scope"] == scope else NEIGHBORS
        if scope == NEIGHBORS and all(step.startswith("outline") for step in path.split()):
            scope = OUTLINES
        templates[i] = above, distance, FACTS[fact], scope, trust, smoothing
    return Contexts(templates, [name.rpartition(" ")[2] for name in names].index("word"))


@kernel()
def fill_keys(
    templates: np.ndarray, tokens: Tokens, string: int, start: int, count: int, keys: np.ndarray
) -> None:
    """Write `keys[template, i]` for `count` tokens from `start` on. `string` holds the first of them.

    A template reads its facts as if there were one long string, and then mends the keys at the edges.
    """
    first, stop = tokens.first, start + count
    for i in range(count):
        keys[0, i] = child_key(np.uint64(0), 0, np.uint64(0))
    for f in range(1, len(templates)):
        own, parents, fact, offset = (
            keys[f],
            keys[templates[f].parent],
            templates[f].fact,
            templates[f].offset,
        )
        low = max(-offset - start, 0)
        size, at = min(count, len(tokens.word) - start - offset) - low, np.uint64(start + low + offset)
        for i in range(size if fact == WORD else 0):
            own[np.uint64(low + i)] = child_key(
                parents[np.uint64(low + i)], f, tokens.word[at + np.uint64(i)]
            )
        for i in range(size if fact < WORD else 0):
            value = tokens.facets[at + np.uint64(i), np.uint32(fact)]
            own[np.uint64(low + i)] = child_key(parents[np.uint64(low + i)], f, value)
        for s in range(string, len(first) - 1 if offset or fact == OPENING else 0):
            a, b, value = first[s], first[s + 1], _BEYOND
            if a >= stop:
                break
            if fact == OPENING:
                value = tokens.word[a + offset] if 0 <= offset < b - a else _BEYOND
            else:
                a, b = (a, min(a - offset, b)) if offset < 0 else (max(b - offset, a), b)
            for i in range(max(a, start) - start, min(b, stop) - start):
                own[np.uint64(i)] = child_key(parents[np.uint64(i)], f, value)


@kernel(allocates=True)
def word_keys(words: np.ndarray) -> np.ndarray:
    """Each word's key under PAPER_PATHS."""
    keys = np.empty_like(words)
    for t in range(len(words)):
        keys[t] = child_key(child_key(np.uint64(0), 0, np.uint64(0)), 1, words[t])
    return keys
