"""Pretrained word vectors, as kernels take them."""

from typing import NamedTuple

import numpy as np


class WordVectors(NamedTuple):
    """Where a token's vector is. A model without knowledge has no dimensions."""

    table: np.ndarray  # int8[words, dimensions], read-only; the dimensions are even in number
    attribute: int  # The column of `Tokens.attributes` that holds 1 + the word's row, or 0 if it has none.


NO_VECTORS = WordVectors(np.frombuffer(b"", np.int8).reshape(0, 0), 0)
