"""Ukkonen's algorithm, and its reverse, over flat arrays.

The text is all documents' words, each document followed by a 0 that matches nothing, itself included.
A *ref* names an inner node by its index (the root is 0) and a leaf by the complement of the position
where its suffix starts. An edge's label is never stored: a node spells `depth` words from `position`.
Children are found in one open-addressing table. An edge that starts with a 0 is not in it.
Most edges are near the root. Their keys follow from the words alone, so they can be fetched ahead of need.
The busiest indexes are unsigned, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel, prefetch

NODE = np.dtype(
    [
        ("parent", np.uint32),
        ("depth", np.uint32),  # In words.
        ("position", np.uint32),  # Of a leaf beneath it.
        ("suffix_link", np.uint32),  # In a free node: the next free one.
        ("split_from", np.int32),  # The ref at the end of the edge that it was made on.
        ("scratch", np.uint32),  # Scratch for any kernel, which must check it against a list of its own.
    ]
)
EDGE = np.dtype([("key", np.uint64), ("child", np.int32)])  # A child of 0 marks an empty slot.
SIBLINGS = np.dtype(
    [
        ("first_child", np.int32),
        ("next", np.int32),
        ("previous", np.int32),
        ("origin", np.int64),  # Where its words were first seen, counting every position ever added.
    ]
)
NODES, EDGES, FREE_NODE, ORIGIN_SHIFT, TOTALS = range(5)  # The items of a tree's `totals`.
MAX_LOAD = 0.7

_PRIME = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ZERO, _ONE = np.uint64(0), np.uint64(1)
_SHALLOW = 4  # Words.
_AHEAD = 4  # Positions.


class Documents(NamedTuple):
    word: np.ndarray  # uint64[positions]; as in `Words`
    first: np.ndarray  # int64[documents + 1]; as in `Words`
    tags: np.ndarray  # uint64[documents], or empty. A document's words are stored XOR its tag.


class Tree(NamedTuple):
    text: np.ndarray  # uint64[positions]
    leaf_parent: np.ndarray  # uint32[positions]
    nodes: np.ndarray  # NODE[nodes]
    edges: np.ndarray  # EDGE[slots]
    siblings: np.ndarray  # SIBLINGS[2 * positions], nodes and leaves in turn; empty if nothing is removed
    totals: np.ndarray  # int64[TOTALS]


@kernel(inline=True)
def _extend(key: np.uint64, word: np.uint64) -> np.uint64:
    """The hash of a path, one word longer."""
    return (key ^ word) * _PRIME


@kernel(inline=True)
def _key(text: np.ndarray, start: int, node: int, depth: int, tag: np.uint64 = _ZERO) -> np.uint64:
    """Of the edge by which the words from `start`, each XOR a tag, leave a node of this depth."""
    if depth >= _SHALLOW:
        return _extend(np.uint64(node) * _PRIME, text[np.uint64(start + depth)] ^ tag)
    key = np.uint64(0)
    for position in range(start, start + depth + 1):
        key = _extend(key, text[np.uint64(position)] ^ tag)
    return key


@kernel(inline=True)
def _home(key: np.uint64, slots: int) -> np.uint64:
    """The slot where probing for this key starts. `slots` must be under 2**32."""
    return ((key >> _HALF) * np.uint64(slots)) >> _HALF


@kernel(inline=True)
def _slot(edges: np.ndarray, key: np.uint64) -> np.uint64:
    """The slot that holds this key, or the empty one where it belongs."""
    slot = _home(key, len(edges))
    while (edges[slot].key != key) & (edges[slot].child != 0):
        slot = slot + _ONE if slot + _ONE < np.uint64(len(edges)) else _ZERO
    return slot


@kernel(inline=True)
def _put(edges: np.ndarray, key: np.uint64, child: int) -> None:
    """Add or replace an edge. The table must have a free slot."""
    slot = _slot(edges, key)
    edges[slot].key, edges[slot].child = key, child


@kernel(inline=True)
def _delete(edges: np.ndarray, key: np.uint64) -> None:
    """Empty a key's slot, moving later keys back so that no search stops short of them."""
    hole = slot = np.int64(_slot(edges, key))
    while True:
        slot = (slot + 1) % len(edges)
        if edges[slot].child == 0:
            break
        if (slot - np.int64(_home(edges[slot].key, len(edges)))) % len(edges) >= (slot - hole) % len(edges):
            edges[hole].key, edges[hole].child = edges[slot].key, edges[slot].child
            hole = slot
    edges[hole].key, edges[hole].child = 0, 0


@kernel(allocates=True)
def rehash_in_place(edges: np.ndarray, before: int) -> None:
    """Rehash in place a table that has grown from so many slots, which spares most fresh pages.

    Homes keep their order, so from the end nearly every key moves past all that are still to move.
    `edges` is EDGE[slots], all empty from `before` on. Takes time linear in `before`.
    """
    waiting, n = empty(before, EDGE), 0
    for old in range(before - 1, -1, -1):
        key, child = edges[old].key, edges[old].child
        if child != 0:
            edges[old].key, edges[old].child = 0, 0
            slot = _slot(edges, key)
            if old < np.int64(_home(key, len(edges))) <= np.int64(slot):
                edges[slot].key, edges[slot].child = key, child
            else:
                waiting[n].key, waiting[n].child = key, child
                n += 1
    for edge in waiting[:n]:
        _put(edges, edge.key, edge.child)


@kernel(inline=True)
def _sibling_index(ref: int) -> int:
    """A ref's index in `siblings`."""
    return 2 * ref if ref >= 0 else 2 * ~ref + 1


@kernel(inline=True)
def _link_child(siblings: np.ndarray, parent: int, child: int) -> None:
    """Put `child` first in its parent's doubly linked list, in constant time."""
    sibling = siblings[_sibling_index(parent)].first_child
    siblings[_sibling_index(child)].next, siblings[_sibling_index(child)].previous = sibling, 0
    if sibling != 0:
        siblings[_sibling_index(sibling)].previous = child
    siblings[_sibling_index(parent)].first_child = child


@kernel(inline=True)
def _unlink_child(siblings: np.ndarray, parent: int, child: int) -> None:
    """Take `child` out of its parent's list, in constant time."""
    before, after = siblings[_sibling_index(child)].previous, siblings[_sibling_index(child)].next
    if before == 0:
        siblings[_sibling_index(parent)].first_child = after
    else:
        siblings[_sibling_index(before)].next = after
    if after != 0:
        siblings[_sibling_index(after)].previous = before


@kernel(inline=True)
def _prefetch_edges(text: np.ndarray, nodes: np.ndarray, edges: np.ndarray, position: int) -> None:
    """Start to fetch the shallow edges of a suffix far ahead, and what those of a nearer one lead to."""
    if position + 2 * _AHEAD + _SHALLOW < len(text):
        far = near = np.uint64(0)
        for depth in range(_SHALLOW):
            far = _extend(far, text[np.uint64(position + 2 * _AHEAD + depth)])
            prefetch(edges, _home(far, len(edges)))
            prefetch(edges, np.int64(_home(far, len(edges))) + 3)  # A search may reach the next cache line.
        for depth in range(_SHALLOW - 1):  # The deepest is seldom there.
            near = _extend(near, text[np.uint64(position + _AHEAD + depth)])
            slot = _home(near, len(edges))
            child = edges[slot].child * (edges[slot].key == near)  # A branch here would be mispredicted.
            prefetch(nodes, max(child, 0))
            prefetch(text, max(~child, 0) + depth)


@kernel(inline=True)
def _write_text(text: np.ndarray, documents: Documents, done: int) -> None:
    """Write each document from `done` on: its words, mixed with its tag, and then a 0. Linear."""
    word, first, tags = documents
    for document in range(done, len(first) - 1):
        tag, end = tags[document] if len(tags) else _ZERO, first[document + 1] - 1
        for position in range(first[document], end):
            text[np.uint64(position)] = word[np.uint64(position)] ^ tag
        text[end] = 0


@kernel()
def insert(tree: Tree, base: int, documents: Documents, done: int, attached: np.ndarray) -> int:
    """Add the documents from number `done` on, at `text[base:]`, in linear time (Ukkonen 1995).

    Returns the new `done`: it stops before a document that might overload `edges`. The caller has made
    room for a word and a node at each position. Unless it is empty, `attached[position - base]` is set to
    the node that a leaf hung from when it was made, which spells the longest match with anything before it.
    """
    text, leaf_parent, nodes, edges, siblings, totals = tree
    first, unknown = documents.first, np.uint64(len(edges))
    _write_text(text[base:], documents, done)
    for document in range(done, len(first) - 1):
        suffix, end = base + first[document], base + first[document + 1] - 1
        if totals[EDGES] + 2 * (end - suffix) > MAX_LOAD * len(edges):
            return document
        # The suffix being extended passes `node`, then the edge in `slot` if that is known.
        node, slot = np.uint32(0), unknown
        for i in range(suffix, end + 1):
            word, unlinked = text[np.uint64(i)], 0
            _prefetch_edges(text, nodes, edges, i)
            while suffix <= i and suffix < end:
                depth = nodes[node].depth
                if suffix + depth == i:
                    if unlinked:
                        nodes[unlinked].suffix_link, unlinked = node, 0
                    parent = node
                    if word != 0:
                        key = _key(text, suffix, node, depth)
                        slot = _slot(edges, key)
                        if edges[slot].child != 0:
                            break
                        edges[slot].key, edges[slot].child = key, ~suffix
                        totals[EDGES] += 1
                else:
                    if slot == unknown:
                        slot = _slot(edges, _key(text, suffix, node, depth))
                    child = edges[slot].child
                    if child > 0 and nodes[child].depth <= i - suffix:
                        node, slot = np.uint32(child), unknown
                        continue
                    position = nodes[child].position if child > 0 else ~child
                    other = text[np.uint64(position + i - suffix)]
                    if word == other and word != 0:
                        break

                    parent = totals[FREE_NODE]
                    if parent:
                        totals[FREE_NODE] = nodes[parent].suffix_link
                    else:
                        parent = totals[NODES]
                        totals[NODES] += 1
                    new = nodes[parent]
                    new.parent, new.depth, new.position = node, i - suffix, position
                    new.suffix_link, new.split_from = 0, child
                    edges[slot].child = parent
                    if child > 0:
                        nodes[child].parent = parent
                    else:
                        leaf_parent[~child] = parent
                    if other != 0:
                        _put(edges, _key(text, position, parent, i - suffix), child)
                        totals[EDGES] += 1
                    if word != 0:
                        _put(edges, _key(text, suffix, parent, i - suffix), ~suffix)
                        totals[EDGES] += 1
                    if unlinked:
                        nodes[unlinked].suffix_link = parent
                    unlinked = parent
                    if len(siblings):
                        _unlink_child(siblings, node, child)
                        _link_child(siblings, node, parent)
                        siblings[_sibling_index(parent)].first_child = 0
                        siblings[_sibling_index(parent)].origin = siblings[_sibling_index(child)].origin
                        _link_child(siblings, parent, child)

                leaf_parent[np.uint64(suffix)] = parent
                if len(siblings):
                    _link_child(siblings, parent, ~suffix)
                    siblings[_sibling_index(~suffix)].origin = suffix + totals[ORIGIN_SHIFT]
                if len(attached):
                    attached[suffix - base] = parent
                suffix += 1
                node, slot = nodes[node].suffix_link, unknown
    return len(first) - 1


@kernel()
def remove(tree: Tree, start: int, end: int) -> None:
    """Take out the document at `text[start:end]`, leaving the tree of the others.

    The tree must have `siblings`. Each suffix costs constant time, plus the nodes that quote its position.
    """
    text, leaf_parent, nodes, edges, siblings, totals = tree
    for suffix in range(start, end):
        node = leaf_parent[suffix]
        _unlink_child(siblings, node, ~suffix)
        if text[suffix + nodes[node].depth] != 0:
            _delete(edges, _key(text, suffix, node, nodes[node].depth))
            totals[EDGES] -= 1
        child = siblings[_sibling_index(node)].first_child
        if node != 0 and siblings[_sibling_index(child)].next == 0:
            # It no longer branches: its one child takes its place.
            parent = nodes[node].parent
            position = nodes[child].position if child > 0 else ~child
            if text[position + nodes[node].depth] != 0:
                _delete(edges, _key(text, position, node, nodes[node].depth))
                totals[EDGES] -= 1
            _put(edges, _key(text, position, parent, nodes[parent].depth), child)
            _unlink_child(siblings, parent, node)
            _link_child(siblings, parent, child)
            if child > 0:
                nodes[child].parent = parent
            else:
                leaf_parent[~child] = parent
            nodes[node].suffix_link, totals[FREE_NODE] = totals[FREE_NODE], node
            nodes[node].position = 0
            node = parent
        # A node has the position of one of its children, so those that have this one form a path.
        while node != 0 and nodes[node].position == suffix:
            child = siblings[_sibling_index(node)].first_child
            nodes[node].position = nodes[child].position if child > 0 else ~child
            node = nodes[node].parent


@kernel()
def locate(tree: Tree, phrase: np.ndarray, tag: np.uint64) -> int:
    """The ref at or just below a phrase of uint64 words, each XOR a tag; 0 if it is absent.

    Each word costs one lookup.
    """
    text, nodes, edges = tree.text, tree.nodes, tree.edges
    ref = position = depth = 0
    for i in range(len(phrase)):
        if ref >= 0 and i == depth:
            ref = edges[_slot(edges, _key(phrase, np.int64(0), ref, i, tag))].child
            position, depth = (nodes[ref].position, nodes[ref].depth) if ref >= 0 else (~ref, 0)
        elif text[position + i] != phrase[i] ^ tag:
            ref = 0
        if ref == 0:
            break
    return ref
