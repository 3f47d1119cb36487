"""A snapshot's rules and word lists, applied to what its model has found in a batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from spanwatch.labeling.decoding.backtrace import END, LABEL, START
from spanwatch.labeling.features.extractor import FeatureExtractor
from spanwatch.labeling.features.word_lists import LISTED, LISTED_ROLE, WordLists
from spanwatch.labeling.inference.label_batch import PredictedSpans
from spanwatch.labeling.inference.matches.layers import Layer, count_overlaps, lay_over, overlaps
from spanwatch.labeling.inference.matches.list_trust import ListTrust
from spanwatch.labeling.structure.roles import FIRST, LAST, ONLY
from spanwatch.text import String
from spanwatch.text.tokens import Tokens


class Overlay:
    """Where two disagree, a rule beats a later rule, any rule beats a list, and a list beats the model."""

    def __init__(
        self, extractor: FeatureExtractor, taught_labels: Sequence[str], trusted: Mapping[str, ListTrust]
    ) -> None:
        self._extractor = extractor
        list_labels = extractor.lists.labels if extractor.lists else []
        rule_labels = [rule.label for rule in extractor.rules.rules] if extractor.rules else []
        self.labels = list(dict.fromkeys([*taught_labels, *list_labels, *rule_labels]))
        """The model's labels, with their own numbers, and then those that only lists and rules have."""
        numbers = {label: number for number, label in enumerate(self.labels)}
        self._rule_labels = [numbers[label] for label in rule_labels]

        # By label number.
        self._list_number = np.full(len(self.labels), -1)
        self._list_number[[numbers[label] for label in list_labels]] = range(len(list_labels))
        self._precision = np.zeros(len(self.labels), np.float32)
        self._has_examples = np.zeros(len(self.labels), np.bool_)
        for label, trust in trusted.items():
            self._precision[numbers[label]] = trust.precision
            self._has_examples[numbers[label]] = trust.has_examples

        # By the value of LISTED: the label that such a phrase can be marked with.
        marking = [-1]
        for holder in extractor.lists.holders if extractor.lists else ():
            own = [list_labels[number] for number in holder]
            marking.append(numbers[next((label for label in own if label in trusted), own[0])])
        self._marking_label = np.array(marking)

    def apply(
        self, strings: Sequence[String], tokens: Tokens, predicted: PredictedSpans, with_confidence: bool
    ) -> PredictedSpans:
        """The model's spans, with those of the rules and of the lists that mark by themselves."""
        rules = self._extractor.rules
        if rules is None and self._extractor.lists is None:
            return predicted
        spans = _as_layer(predicted, tokens)
        if self._extractor.lists:
            spans = self._with_lists(tokens, spans)
        found = rules.find(strings, tokens) if rules else []
        for label, matches in reversed(list(zip(self._rule_labels, found, strict=True))):
            count = len(matches)
            layer = Layer(matches[:, 0], matches[:, 1], np.full(count, label), np.ones(count, np.float32))
            spans = lay_over(spans, layer)

        first = np.searchsorted(spans.start, tokens.base)
        base = np.repeat(tokens.base[:-1], np.diff(first))
        return predicted._replace(
            first=first,
            spans=np.column_stack([spans.start - base, spans.end - base, spans.label]).astype(np.int32),
            confidence=spans.confidence if with_confidence else predicted.confidence,
            confidence_features=predicted.confidence_features[:0],
            max_depth=predicted.max_depth + 1 + len(found),
        )

    def values(self, tokens: Tokens, predicted: PredictedSpans) -> list[str | None]:
        """Each span's canonical value in its label's list. Empty if there are no lists."""
        lists: WordLists | None = self._extractor.lists
        if lists is None:
            return []
        spans = _as_layer(predicted, tokens)
        is_text = np.repeat(~tokens.symbolic, np.diff(predicted.first))
        listed = np.flatnonzero((self._list_number[spans.label] >= 0) & is_text)
        starts, stops = np.searchsorted(tokens.at, [spans.start[listed], spans.end[listed]])
        values = np.full(len(spans.start), None, object)
        values[listed] = lists.canonical_values(tokens, starts, stops, self._list_number[spans.label[listed]])
        return values.tolist()

    def _with_lists(self, tokens: Tokens, spans: Layer) -> Layer:
        matches = self._list_matches(tokens)
        if not len(matches.start):
            return spans
        own, others = count_overlaps(matches, spans)
        is_trusted = matches.confidence > 0

        # A model that was only taught cities of one word takes "San Diego" for two.
        is_in_pieces = (own > 1) & (others == 0) & ~is_trusted
        last_piece = np.searchsorted(spans.start, matches.end[is_in_pieces]) - 1
        matches.confidence[is_in_pieces] = spans.confidence[last_piece]
        spans = lay_over(spans, matches.take(is_in_pieces))
        if not is_trusted.any():
            return spans

        # Between labels that have lists, the lists know better than a model with so few examples.
        trusted, has_list = matches.take(is_trusted), self._list_number[spans.label] >= 0
        trusted = trusted.take(
            ~(self._has_examples[trusted.label] & overlaps(trusted, spans.take(~has_list)))
        )
        return lay_over(spans.take(~(has_list & overlaps(spans, trusted))), trusted)

    def _list_matches(self, tokens: Tokens) -> Layer:
        """Their confidence is 0 unless their list marks by itself."""
        listed, listed_role = (self._extractor.attributes[name].column for name in (LISTED, LISTED_ROLE))
        labels = self._marking_label[tokens.attributes[:, listed]]
        marked = np.flatnonzero(labels >= 0)
        roles = tokens.attributes[marked, listed_role] - 1
        firsts, lasts = marked[(roles == FIRST) | (roles == ONLY)], marked[(roles == LAST) | (roles == ONLY)]
        labels = labels[firsts]
        return Layer(tokens.at[firsts], tokens.ends_at(lasts), labels, self._precision[labels])


def _as_layer(predicted: PredictedSpans, tokens: Tokens) -> Layer:
    spans, base = predicted.spans, np.repeat(tokens.base[:-1], np.diff(predicted.first))
    confidence = predicted.confidence if len(predicted.confidence) else np.zeros(len(spans), np.float32)
    return Layer(spans[:, START] + base, spans[:, END] + base, spans[:, LABEL].astype(np.int64), confidence)
