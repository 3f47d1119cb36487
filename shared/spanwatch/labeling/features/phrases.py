"""Finding known phrases among tokens, with a trie whose nodes are the hashes of the phrases' prefixes."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.features.lookup import distinct, slots_of
from spanwatch.labeling.structure.roles import role_of
from spanwatch.native.allocation import empty
from spanwatch.native.hashing import HASH_MULTIPLIER, absorb
from spanwatch.native.jit import kernel
from spanwatch.native.perfect_hash import PerfectHash, build_perfect_hash, slot_of
from spanwatch.text.tokens import DIGIT, MIXED_CASE, OUTLINE, UPPER_CASE, Tokens

NODE = np.dtype(
    [
        ("prefix", "u8"),
        ("value", "u4"),  # What the tokens of a phrase that ends here are marked with, or 0 if none does.
        ("needs_capitals", "?"),  # Whether that phrase counts only if its last token is in capitals.
    ],
    align=True,
)


class Trie(NamedTuple):
    hash: PerfectHash
    nodes: np.ndarray  # NODE[]


def build_trie(phrases: Tokens) -> tuple[Trie, np.ndarray]:
    """A trie with no values yet, and the node at which each phrase ends. No phrase may be empty."""
    prefixes = _hash_prefixes(phrases)
    perfect_hash = build_perfect_hash(distinct(prefixes))
    nodes, at = np.zeros(int(perfect_hash.size), NODE), slots_of(perfect_hash, prefixes)
    nodes["prefix"][at] = prefixes
    return Trie(perfect_hash, nodes), at[phrases.first[1:] - 1]


@kernel(allocates=True)
def _hash_prefixes(phrases: Tokens) -> np.ndarray:
    """uint64[tokens]: the hash of each phrase up to each of its tokens, in O(tokens)."""
    prefixes = np.empty_like(phrases.word)
    for phrase in range(len(phrases.first) - 1):
        prefix = HASH_MULTIPLIER
        for t in range(phrases.first[phrase], phrases.first[phrase + 1]):
            prefixes[t] = prefix = absorb(prefix, phrases.word[t])
    return prefixes


@kernel()
def mark_phrases(trie: Trie, tokens: Tokens, columns: np.ndarray) -> None:
    """Mark the leftmost-longest phrases of each text. None starts or ends inside a run such as `ab12`.

    `columns` is uint32[tokens, 2], and starts as zeros. A phrase's tokens get its value, and 1 + their role.
    Costs O(tokens * the longest phrase) at worst, and about one lookup for each token in practice.
    """
    for string in range(len(tokens.first) - 1):
        origin, stop = tokens.first[string], tokens.first[string + 1]
        start = stop if tokens.symbolic[string] else origin
        while start < stop:
            prefix, value, end = HASH_MULTIPLIER, 0, start + 1
            for t in range(start, stop):
                prefix = absorb(prefix, tokens.word[t])
                node = trie.nodes[slot_of(trie.hash, prefix)]
                if node.prefix != prefix:
                    break
                if node.value == 0 or (t + 1 < stop and _joins_previous(tokens, t + 1)):
                    continue
                if not node.needs_capitals or tokens.attributes[t, OUTLINE] & MIXED_CASE == UPPER_CASE:
                    value, end = node.value, t + 1
            if value == 0 or (start > origin and _joins_previous(tokens, start)):
                start += 1
                continue
            for t in range(start, end):
                columns[t, 0], columns[t, 1] = value, 1 + role_of(t - start, end - start)
            start = end


@kernel(inline=True)
def _joins_previous(tokens: Tokens, t: int) -> bool:
    """Whether letters touch digits just before token `t`, which is not the first of its string."""
    before, own = tokens.category[t - 1], tokens.category[t]
    return tokens.end[t - 1] == tokens.start[t] and before != own and max(before, own) <= DIGIT


@kernel(allocates=True)
def find_nodes(trie: Trie, tokens: Tokens, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """int64[ranges]: the node of each range of tokens, or -1. Costs O(tokens in the ranges)."""
    nodes = empty(len(starts), np.int64)
    for i in range(len(starts)):
        prefix = HASH_MULTIPLIER
        for t in range(starts[i], stops[i]):
            prefix = absorb(prefix, tokens.word[t])
        slot = slot_of(trie.hash, prefix)
        nodes[i] = slot if trie.nodes[slot].prefix == prefix else -1
    return nodes
