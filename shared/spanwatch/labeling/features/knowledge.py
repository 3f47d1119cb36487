"""What a table of pretrained knowledge says of each word: its vector, Brown cluster and usual case."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.knowledge.table import WordTable, decode_table
from spanwatch.labeling.features.annotator import Annotator, AttributeSpec
from spanwatch.labeling.features.feature_templates import TOKEN, TemplateSpecs
from spanwatch.labeling.features.lookup import distinct, slots_of
from spanwatch.native.jit import kernel, prefetch, typed_once
from spanwatch.native.perfect_hash import PerfectHash, build_perfect_hash, slot_of
from spanwatch.text import String
from spanwatch.text.tokens import (
    LETTER,
    MIXED_CASE,
    OUTLINE,
    SPACE_AFTER,
    SPACE_BEFORE,
    UPPER_CASE,
    Tokens,
    tokenize,
)

ENTRY = "entry"
"""The attribute that holds 1 + a word's row in the table, or 0, and the template that counts it."""

# A Brown cluster at three depths, and how a word is usually capitalized.
_CLASSES = (
    AttributeSpec("cluster4", TOKEN, is_coarse=True),
    AttributeSpec("cluster8", TOKEN),
    AttributeSpec("cluster", TOKEN),
    AttributeSpec("usage", TOKEN),
)
_CLASS_TEMPLATES: TemplateSpecs = {
    "cluster4": (0.2, 1.0),
    "cluster4 cluster8": (0.2, 1.0),
    "cluster4 cluster8 cluster": (0.2, 1.0),
    "outline usage": (0.2, 1.0),
    "cluster4 cluster4@-1": (0.1, 1.0),
    "cluster4 cluster4@1": (0.1, 1.0),
    "cluster4@-1": (0.05, 1.0),
    "cluster4@-1 cluster8@-1": (0.05, 1.0),
    "cluster4@1": (0.05, 1.0),
    "cluster4@1 cluster8@1": (0.05, 1.0),
}
_CLASS_SHIFT = 3  # A class has 0 where an outline has its category, so the two can share a column.
_LETTER_CASES = 4
_SLOT = np.dtype([("word", "u8"), ("entry", "u4", _LETTER_CASES)])


class _Lexicon(NamedTuple):
    hash: PerfectHash  # Of the words, whatever their letter case.
    slots: np.ndarray  # _SLOT[]; a case that the table lacks has the entry of the commonest spelling
    classes: np.ndarray  # uint32[1 + words, 4 or 0], by entry


class Knowledge(Annotator):
    """Its resource is a table of words."""

    type_name = "knowledge"

    def __init__(self, resource: bytes) -> None:
        super().__init__(resource)
        table = decode_table(resource)
        self.name = table.name
        self.vectors = table.vectors
        has_classes = len(table.clusters) > 0
        self.attributes = (AttributeSpec(ENTRY, TOKEN), *(_CLASSES if has_classes else ()))
        self.templates = {ENTRY: (0.0, 1.0)} | (_CLASS_TEMPLATES if has_classes else {})
        self._lexicon = _index_words(table)

    def describe(self) -> str:
        return self.name

    def annotate(self, strings: Sequence[String], tokens: Tokens) -> np.ndarray:
        values = np.empty((len(tokens.word), len(self.attributes)), np.uint32)
        _look_up_typed(self._lexicon, tokens, values)
        return values


def _index_words(table: WordTable) -> _Lexicon:
    tokens = tokenize(table.words)
    rows = np.flatnonzero(np.diff(tokens.first) == 1)[::-1]  # The commonest is written last, so it stays.
    words = tokens.word[tokens.first[rows]]
    cases = (tokens.attributes[tokens.first[rows], OUTLINE] & MIXED_CASE) // UPPER_CASE
    perfect_hash = build_perfect_hash(distinct(words))
    at = slots_of(perfect_hash, words)
    slots = np.zeros(int(perfect_hash.size), _SLOT)
    slots["word"][at] = words
    slots["entry"][at] = rows[:, None] + 1
    slots["entry"][at, cases] = rows + 1

    classes = np.zeros((1 + len(table.words), len(_CLASSES) if len(table.clusters) else 0), np.uint32)
    if len(table.clusters):
        clusters = table.clusters.astype(np.uint32)
        is_known = clusters > 0
        classes[1:] = np.c_[(clusters & 15) + is_known, (clusters & 255) + is_known, clusters, table.usages]
    return _Lexicon(perfect_hash, slots, classes << _CLASS_SHIFT)


@kernel()
def _look_up(lexicon: _Lexicon, tokens: Tokens, values: np.ndarray) -> None:
    """Write `values` (uint32[tokens, 1 + classes]): each token's entry and then its classes, in O(tokens).

    A token that is not a run of letters has its outline for every class.
    """
    for t in range(len(values)):
        values[t, 0] = slot_of(lexicon.hash, tokens.word[t])
    for t in range(len(values)):
        prefetch(lexicon.slots, values[min(t + 8, len(values) - 1), 0])
        slot, outline = lexicon.slots[values[t, 0]], tokens.attributes[t, OUTLINE]
        entry = slot.entry[(outline & MIXED_CASE) // UPPER_CASE] if slot.word == tokens.word[t] else 0
        values[t, 0] = entry
        for k in range(lexicon.classes.shape[1]):
            if tokens.category[t] == LETTER:
                values[t, 1 + k] = lexicon.classes[entry, k]
            else:
                values[t, 1 + k] = outline & ~(SPACE_BEFORE | SPACE_AFTER)


_look_up_typed = typed_once(_look_up)
