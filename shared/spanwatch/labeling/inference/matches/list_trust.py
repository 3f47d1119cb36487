"""Which word lists mark by themselves, and which are left to the model, for which they are features."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np

from spanwatch.labeling.counts.by_value import counts_by_value
from spanwatch.labeling.counts.table import Table
from spanwatch.labeling.features.extractor import FeatureExtractor
from spanwatch.labeling.features.word_lists import LISTED
from spanwatch.labeling.structure.graph import OUTSIDE

_ENOUGH_EXAMPLES = 20  # Spans of a label, from which on the model alone decides.
# The precision that a list needs rises over a model's first records, as the model comes to do better alone.
_RECORDS, _MIN_PRECISIONS = (0, 20, 60), (0.5, 0.5, 0.7)


class ListTrust(msgspec.Struct, frozen=True):
    precision: Annotated[float, msgspec.Meta(ge=0, le=1)]  # 1 for a label with no examples.
    has_examples: bool


def trusted_lists(
    extractor: FeatureExtractor,
    table: Table,
    label_numbers: Mapping[str, int],
    span_counts: Mapping[str, int],
    records: int,
) -> dict[str, ListTrust]:
    """By label: the lists with no examples, and those with a few that mostly agree with them."""
    lists = extractor.lists
    if lists is None:
        return {}
    taught = counts_by_value(table, extractor.template_number(LISTED), len(lists.holders))
    holders = [lists.holders[value - 1] for value in taught.value.tolist()]
    trusted = {}
    for number, label in enumerate(lists.labels):
        examples = span_counts.get(label, 0)
        if examples == 0:
            trusted[label] = ListTrust(1.0, has_examples=False)
        elif examples < _ENOUGH_EXAMPLES:
            matched = np.array([number in holder for holder in holders], np.bool_)
            right = matched & (taught.column == OUTSIDE + 1 + label_numbers[label])
            precision = float((taught.tokens[right].sum() + 1) / (taught.tokens[matched].sum() + 1))
            if precision >= np.interp(records, _RECORDS, _MIN_PRECISIONS):
                trusted[label] = ListTrust(precision, has_examples=True)
    return trusted
