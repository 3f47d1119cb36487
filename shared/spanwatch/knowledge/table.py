"""The table of words, and its stored form."""

from typing import NamedTuple

import msgspec
import numpy as np

VECTOR_ONE = 24
"""What 1 is stored as in a vector, whose elements have a variance of about 1."""


class WordTable(NamedTuple):
    """A row for each spelling, the commonest first."""

    name: str
    words: list[str]
    vectors: np.ndarray  # int8[words, an even number]; the last element is always VECTOR_ONE, for a bias
    clusters: np.ndarray  # uint32[words] or empty; a Brown cluster's path, root bit lowest, or 0 for none
    usages: np.ndarray  # uint8[words] or empty; how often the word is capitalized, and how common it is


class _Stored(msgspec.Struct, array_like=True):
    name: str
    words: str
    vectors: memoryview
    clusters: memoryview
    usages: memoryview


def encode_table(table: WordTable) -> bytes:
    arrays = table.vectors.astype("i1"), table.clusters.astype("<u4"), table.usages.astype("u1")
    views = [memoryview(array.tobytes()) for array in arrays]
    return msgspec.msgpack.encode(_Stored(table.name, "\n".join(table.words), *views))


def decode_table(data: bytes) -> WordTable:
    """The arrays are views of `data`. Raises ValueError if it is damaged."""
    stored = msgspec.msgpack.decode(data, type=_Stored)
    words = stored.words.split("\n")
    vectors = np.frombuffer(stored.vectors, "i1").reshape(len(words), -1)
    clusters, usages = np.frombuffer(stored.clusters, "<u4"), np.frombuffer(stored.usages, "u1")
    if vectors.shape[1] % 2 or not vectors.size or not len(clusters) == len(usages) in (0, len(words)):
        raise ValueError("the parts of its table of words do not fit together")
    return WordTable(stored.name, words, vectors, clusters, usages)
