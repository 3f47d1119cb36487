"""A feature template narrows its parent by one token attribute, and backs off to it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spanwatch.labeling.envelope import require
from spanwatch.labeling.features.keys import MAX_TEMPLATES, bias_key, child_key
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import OUTLINE, PREFIX, SHAPE, SUFFIX, Tokens

BLOCK = 128  # Tokens whose keys and scores are held at once.

# A scope says what a feature depends on. Labeling caches the scores of each scope but NEIGHBORS by their
# keys, so a wrong scope costs time and changes no result.
STRING = 0  # The same for a whole string.
TOKEN = 1  # The token's own text.
COARSE = 2  # Attributes of several tokens, with so few values that their combinations keep coming back.
NEIGHBORS = 3  # Anything else.

# Attributes that are not columns of `Tokens.attributes`.
WORD = -1
OPENING = -2  # The word at this offset from the string's start.
_OUTSIDE_STRING = np.uint64(1 << 32)  # What any attribute reads past either end of its string.


class Attribute(NamedTuple):
    """Something that a feature template can read of a token."""

    column: int  # In `Tokens.attributes`, or WORD or OPENING.
    scope: int  # STRING, TOKEN or NEIGHBORS.
    is_coarse: bool = False  # Whether it has at most some dozens of common values.


TOKEN_ATTRIBUTES = {
    "word": Attribute(WORD, TOKEN),
    "shape": Attribute(SHAPE, TOKEN),
    "outline": Attribute(OUTLINE, TOKEN, is_coarse=True),
    "prefix": Attribute(PREFIX, TOKEN),
    "suffix": Attribute(SUFFIX, TOKEN),
    "opening": Attribute(OPENING, STRING),
}

TemplateSpecs = dict[str, tuple[float, float]]
"""Feature templates by name. A name is its parent's name and one more `attribute@offset`.

The values are the template's initial weight, and its smoothing: how many tokens the parent's estimate is
worth. A model stores its own specs, so the defaults can change freely.
"""
WORD_TEMPLATES: TemplateSpecs = {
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
CHARACTER_TEMPLATES: TemplateSpecs = {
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

TEMPLATE = np.dtype(
    [
        ("parent", "i4"),
        ("offset", "i4"),
        ("column", "i4"),  # Of its attribute.
        ("scope", "i4"),
        ("initial_weight", "f4"),
        ("smoothing", "f4"),
    ]
)


class Features(NamedTuple):
    """Feature templates as kernels take them."""

    templates: np.ndarray  # TEMPLATE[]; parents come first, and 0 is the bias
    word_template: int  # The one whose features stand for the token's word alone.


def compile_features(
    specs: TemplateSpecs, attributes: Mapping[str, Attribute] = TOKEN_ATTRIBUTES
) -> Features:
    """Raises ValueError or LookupError for specs that name a missing parent or attribute."""
    names = ["", *specs]
    require(len(names) <= MAX_TEMPLATES)
    templates = np.zeros(len(names), TEMPLATE)
    templates["smoothing"] = 1
    templates["scope"] = STRING
    is_coarse = [True]
    for f, (name, (initial_weight, smoothing)) in enumerate(specs.items(), 1):
        require(abs(initial_weight) < 100 and 0.01 < smoothing < 1e6)
        parent_name, _, step = name.rpartition(" ")
        attribute_name, _, offset_text = step.partition("@")
        parent = names.index(parent_name, 0, f)
        attribute = attributes[attribute_name]
        offset = int(offset_text or 0)
        is_coarse.append(is_coarse[parent] and attribute.is_coarse)

        scope = NEIGHBORS if offset and attribute.scope != STRING else attribute.scope
        if parent and templates[parent]["scope"] != scope:
            scope = NEIGHBORS
        if scope == NEIGHBORS and is_coarse[f]:
            scope = COARSE
        templates[f] = parent, offset, attribute.column, scope, initial_weight, smoothing
    return Features(templates, [name.rpartition(" ")[2] for name in names].index("word"))


@kernel()
def fill_keys(
    templates: np.ndarray, tokens: Tokens, string: int, start: int, count: int, keys: np.ndarray
) -> None:
    """Write `keys[template, :count]` (uint64) for the batch's tokens from `start` on.

    `string` holds the first of these tokens; later ones may be in later strings. A template reads its
    attribute as if the batch were one long string, and then mends the keys at the strings' edges.
    Costs O(templates * (count + strings touched)).
    """
    for i in range(count):
        keys[0, i] = bias_key()
    for f in range(1, len(templates)):
        own, parents = keys[f], keys[templates[f].parent]
        column, offset = templates[f].column, templates[f].offset

        skipped = max(-offset - start, 0)  # Tokens that would read before the batch's start.
        size = min(count, len(tokens.word) - start - offset) - skipped
        source = np.uint64(start + skipped + offset)
        if column == WORD:
            for i in range(size):
                at = np.uint64(skipped + i)
                own[at] = child_key(parents[at], f, tokens.word[source + np.uint64(i)])
        elif column != OPENING:
            for i in range(size):
                at = np.uint64(skipped + i)
                own[at] = child_key(
                    parents[at], f, tokens.attributes[source + np.uint64(i), np.uint32(column)]
                )

        if offset == 0 and column != OPENING:
            continue
        for s in range(string, len(tokens.first) - 1):
            low, high = tokens.first[s], tokens.first[s + 1]  # Narrowed to the tokens that get `value`.
            if low >= start + count:
                break
            value = _OUTSIDE_STRING
            if column == OPENING:
                if 0 <= offset < high - low:
                    value = tokens.word[low + offset]
            elif offset < 0:
                high = min(low - offset, high)
            else:
                low = max(high - offset, low)
            for i in range(max(low - start, 0), min(high - start, count)):
                own[np.uint64(i)] = child_key(parents[np.uint64(i)], f, value)
