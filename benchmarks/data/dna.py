"""Made-up DNA: genes and the stretches between them come from two Markov chains."""

import math
import random
from itertools import accumulate

import numpy as np

from spanwatch.records import Span, TrainingRecord

LETTERS = "ACGT"
MEAN_LENGTHS = (2_000, 1_000)  # Between genes, and of a gene.
_CONCENTRATION = 25  # The higher, the more alike the two chains are.


class Genome:
    """A letter depends on the `order` letters before it. Shorter contexts say little."""

    def __init__(self, order: int, seed: int = 0) -> None:
        self._chances = np.random.default_rng(seed).dirichlet([_CONCENTRATION] * 4, (2, 4**order))
        self._contexts = 4**order
        self._rng = random.Random(seed)

    def record(self, length: int) -> TrainingRecord:
        bounds = [[list(accumulate(row[:3])) for row in chain] for chain in self._chances.tolist()]
        letters: list[str] = []
        spans, context, in_gene = [], 0, False
        while (start := len(letters)) < length:
            end = min(length, start + 1 + int(self._rng.expovariate(1 / MEAN_LENGTHS[in_gene])))
            for _ in range(start, end):
                draw, (a, c, g) = self._rng.random(), bounds[in_gene][context]
                letter = (draw > a) + (draw > c) + (draw > g)
                letters.append(LETTERS[letter])
                context = (context * 4 + letter) % self._contexts
            spans += [Span(start, end, "gene")] * in_gene
            in_gene = not in_gene
        return TrainingRecord("".join(letters), spans)

    def likeliest_genes(self, text: str) -> list[Span]:
        """The Viterbi path under the true chains: a yardstick, though not the best for overlap."""
        odds = np.log(self._chances[1] / self._chances[0]).tolist()
        enter, leave = (-math.log(mean) for mean in MEAN_LENGTHS)
        stay_out, stay_in = (math.log1p(-1 / mean) for mean in MEAN_LENGTHS)
        outside, inside, context, opened = 0.0, -math.inf, 0, 0
        genes_outside: tuple[Span, ...] = ()
        genes_inside = genes_outside
        for at, letter in enumerate(map(LETTERS.index, text)):
            entering, leaving, before = outside + enter, inside + leave, genes_outside
            outside, inside = outside + stay_out, inside + stay_in
            if leaving > outside:
                outside, genes_outside = leaving, (*genes_inside, Span(opened, at, "gene"))
            if entering > inside:
                inside, genes_inside, opened = entering, before, at
            inside += odds[context][letter]
            context = (context * 4 + letter) % self._contexts
        return [*genes_outside] if outside >= inside else [*genes_inside, Span(opened, len(text), "gene")]
