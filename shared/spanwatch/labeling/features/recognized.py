"""Which tokens are part of a value that a recognizer knows, such as a date, an IP address or a URL."""

from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np

from spanwatch.labeling.features.annotator import Annotator, AttributeSpec
from spanwatch.labeling.features.feature_templates import NEIGHBORS
from spanwatch.labeling.structure.roles import ROLES, role_of
from spanwatch.native.jit import kernel, typed_once
from spanwatch.recognizers import KINDS, Kind, Scanner
from spanwatch.text import String
from spanwatch.text.tokens import Tokens


class RecognizedValues(Annotator):
    """Its resource is the recognizers' patterns, so a model goes on seeing what it was trained with."""

    type_name = "recognizers"
    is_inline = True
    attributes = (AttributeSpec("recognized", NEIGHBORS, is_coarse=True),)
    templates = {"recognized": (0.2, 1.0)}  # noqa: RUF012

    def __init__(self, resource: bytes) -> None:
        super().__init__(resource)
        self._scanner = Scanner(msgspec.json.decode(resource, type=list[Kind]))

    def describe(self) -> list[str]:
        return list(self._scanner.names)

    def annotate(self, strings: Sequence[String], tokens: Tokens) -> np.ndarray:
        values = np.zeros((len(tokens.word), 1), np.uint32)
        if np.count_nonzero(tokens.symbolic) < len(tokens.symbolic):
            matches = self._scanner.scan_rows(tokens.codes, tokens.base)
            if len(matches):
                _mark_tokens_typed(tokens, matches, values)
        return values


@cache
def default_recognizers() -> RecognizedValues:
    return RecognizedValues(msgspec.json.encode(KINDS))


@kernel()
def _mark_tokens(tokens: Tokens, matches: np.ndarray, values: np.ndarray) -> None:
    """Give each token of a text that starts inside a match its kind and its role there, in O(tokens).

    `matches` are as `Scanner.scan_rows` gives them. `values` is uint32[tokens, 1], and starts as zeros.
    """
    t = 0
    for m in range(len(matches)):
        string, start, end, kind = matches[m, 0], matches[m, 1], matches[m, 2], matches[m, 3]
        if tokens.symbolic[string]:
            continue
        t, stop = max(t, tokens.first[string]), tokens.first[string + 1]
        while t < stop and tokens.start[t] < start:
            t += 1
        first = t
        while t < stop and tokens.start[t] < end:
            t += 1
        for position in range(t - first):
            values[first + position, 0] = (1 + kind) * ROLES + role_of(position, t - first)


_mark_tokens_typed = typed_once(_mark_tokens)
