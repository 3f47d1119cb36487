"""Which string to label next: one that the model doubts, and that is full of common but untaught words.

A string's novelty is the weight of its n-grams, divided by a power of its length so that long strings do
not always win. An n-gram weighs more the more strings hold it, and less each time that it is picked, which
keeps the picks varied. The model labels the most novel strings, and the pick is the one with the greatest
product of novelty and doubt. Some picks are random instead, so that accuracy can be measured fairly on them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from spanwatch.native.hashing import HASH_MULTIPLIER
from spanwatch.records import String
from spanwatch.text.tokens import DIGIT, Unit, tokenize

if TYPE_CHECKING:
    from spanwatch.labeling import Snapshot

# Tuned on slices of the training parts of the benchmark's text sets. All lie on broad optima.
LENGTH_POWER = 0.7
DECAY = 0.3  # What is left of an n-gram's weight after each pick that holds it.
SHORTLIST = 1_000
BASE_DOUBT = 0.5  # The model can be sure and wrong.
NEAR_COPY = 0.7  # The Jaccard similarity of two strings' n-grams.
RANDOM_EVERY = 4
NO_SPANS_EVERY = 7  # These picks have no span found. The model can't doubt a label that it has never seen.
MAX_TAUGHT = 2_000

_NGRAM_SIZES = {"words": (1, 2), "chars": (4, 8)}
_ANY_NUMBER = np.uint64(1)


class Pick(NamedTuple):
    """`reason` is "near-copy" only when all that is left is nearly the same as an earlier pick."""

    position: int
    reason: Literal["doubtful", "unfamiliar", "no spans", "random", "near-copy"]


class Picker:
    """Picks from `strings`, each at most once. Of those `taught` before, the latest 2,000 are steered from.

    >>> picker = Picker(["order 17 shipped", "order 52 shipped", "card declined"])
    >>> [picker.pick().position for _ in range(2)]
    [0, 2]

    A pick takes time in proportion to the number of strings, plus that of labeling the shortlist.
    """

    def __init__(
        self, strings: Sequence[String], taught: Sequence[String] = (), tokens: Unit = "words"
    ) -> None:
        self._strings = strings
        every = [*strings, *taught[-MAX_TAUGHT:]]
        owner, ngram, lengths = _ngrams(every, tokens)
        self._ngrams = _Lists.of(owner, ngram, len(every))
        in_pool = owner < len(strings)
        self._holders = _Lists.of(ngram[in_pool], owner[in_pool], int(ngram.max(initial=-1)) + 1)
        self._sizes = np.diff(self._ngrams.first)[: len(strings)]
        # An n-gram that only one string holds teaches almost nothing about the others.
        self._weight = np.sqrt(np.maximum(np.diff(self._holders.first) - 1, 0.01))
        self._total_weight = np.bincount(owner[in_pool], self._weight[ngram[in_pool]], len(strings))
        self._cost = np.maximum(lengths[: len(strings)], 1) ** LENGTH_POWER
        self._is_open = np.ones(len(strings), bool)
        self._is_near_copy = np.zeros(len(strings), bool)
        self._mistakes = np.full(len(strings), np.nan)  # The wrong and missed spans that the model expects.
        self._is_empty = np.zeros(len(strings), bool)  # The model finds no span.
        self._labeled_by: str | None = None  # The id of the snapshot that those two are from.
        self._picks = len(taught)
        self._random = np.random.default_rng(len(taught))
        for position in range(len(strings), len(every)):
            self._cover(position)

    def pick(self, snapshot: "Snapshot | None" = None) -> Pick | None:
        """The next string to label, or None if all are taken. With no snapshot, variety alone decides."""
        is_distinct = self._is_open & ~self._is_near_copy
        has_distinct = is_distinct.any()
        candidates = np.flatnonzero(is_distinct if has_distinct else self._is_open)
        if not len(candidates):
            return None
        self._picks += 1
        novelty = self._total_weight / self._cost
        shortlist = candidates[np.argsort(-novelty[candidates], kind="stable")[:SHORTLIST]]
        if self._picks % RANDOM_EVERY == 0:
            pick = Pick(int(self._random.choice(candidates)), "random")
        elif snapshot and snapshot.labels:
            pick = self._most_doubtful(shortlist, novelty[shortlist], snapshot)
        else:
            pick = Pick(int(shortlist[0]), "unfamiliar")
        self.take(pick.position)
        return pick if has_distinct else pick._replace(reason="near-copy")

    def take(self, position: int) -> None:
        """Count this string as picked, as when a person chose it."""
        if self._is_open[position]:
            self._is_open[position] = False
            self._cover(position)

    def _most_doubtful(self, shortlist: np.ndarray, novelty: np.ndarray, snapshot: "Snapshot") -> Pick:
        self._label(shortlist, snapshot)
        mistakes, is_empty = self._mistakes[shortlist], self._is_empty[shortlist]
        worth = novelty * (BASE_DOUBT + mistakes)
        if self._picks % NO_SPANS_EVERY == 0 and is_empty.any():
            worth[~is_empty] = -1
        best = np.argmax(worth)
        if is_empty[best]:
            return Pick(int(shortlist[best]), "no spans")
        return Pick(int(shortlist[best]), "doubtful" if mistakes[best] > BASE_DOUBT else "unfamiliar")

    def _label(self, positions: np.ndarray, snapshot: "Snapshot") -> None:
        """Fill in `_mistakes` and `_is_empty` for these strings, unless this snapshot has done so."""
        if self._labeled_by != snapshot.id:
            self._mistakes[:], self._labeled_by = np.nan, snapshot.id
        new = positions[np.isnan(self._mistakes[positions])]
        strings = [self._strings[position] for position in new.tolist()]
        found = snapshot.predict(strings, confidence=True).arrays
        counts = np.diff(found.first)
        wrong = np.bincount(np.repeat(np.arange(len(new)), counts), 1 - found.confidence, len(new))
        self._mistakes[new], self._is_empty[new] = wrong + found.missed, counts == 0

    def _cover(self, position: int) -> None:
        """Lower the weights of this string's n-grams, and mark its near-copies."""
        ngrams = self._ngrams[position]
        if not len(ngrams):
            return
        holder_lists = [self._holders[ngram] for ngram in ngrams]
        holders = np.concatenate(holder_lists)
        loss = self._weight[ngrams] * (1 - DECAY)
        self._weight[ngrams] -= loss
        losses = np.repeat(loss, list(map(len, holder_lists)))
        self._total_weight = self._total_weight - np.bincount(holders, losses, len(self._strings))
        shared = np.bincount(holders, minlength=len(self._strings))
        self._is_near_copy |= shared >= NEAR_COPY * (self._sizes + len(ngrams) - shared)


class _Lists:
    """Many lists in one array: list i is `values[first[i]:first[i + 1]]`."""

    def __init__(self, first: np.ndarray, values: np.ndarray) -> None:
        self.first, self.values = first, values

    @classmethod
    def of(cls, owners: np.ndarray, values: np.ndarray, count: int) -> "_Lists":
        order = np.argsort(owners, kind="stable")
        return cls(np.searchsorted(owners[order], np.arange(count + 1)), values[order])

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.first[index] : self.first[index + 1]]


def _ngrams(strings: Sequence[String], unit: Unit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of a string and an n-gram, as two arrays of numbers, and each string's tokens.

    All numbers count as one word. An n-gram is cut short at its string's end.
    """
    tokens = tokenize(strings, unit)
    lengths = np.diff(tokens.first)
    owner = np.repeat(np.arange(len(strings)), lengths)
    words = np.where(tokens.category == DIGIT, _ANY_NUMBER, tokens.word)
    remaining = tokens.first[owner + 1] - np.arange(len(words))
    sizes = _NGRAM_SIZES[unit]
    hashes, of_size = np.zeros_like(words), []
    for offset in range(max(sizes)):
        hashes = np.where(offset < remaining, hashes * HASH_MULTIPLIER + np.roll(words, -offset), hashes)
        if offset + 1 in sizes:
            of_size.append(hashes)
    distinct, ngram = np.unique(np.concatenate(of_size), return_inverse=True)
    count = max(len(distinct), 1)
    pairs = np.unique(np.tile(owner, len(sizes)) * count + ngram)
    return pairs // count, pairs % count, lengths
