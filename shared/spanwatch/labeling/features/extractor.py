"""From strings to what feature templates read. Training and labeling both come through here."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from spanwatch.errors import BadModel
from spanwatch.labeling.envelope import require
from spanwatch.labeling.features.annotator import Annotator, digest_of
from spanwatch.labeling.features.feature_templates import (
    TOKEN_ATTRIBUTES,
    Attribute,
    TemplateSpecs,
    compile_features,
)
from spanwatch.labeling.features.knowledge import ENTRY, Knowledge
from spanwatch.labeling.features.recognized import RecognizedValues
from spanwatch.labeling.features.rules import Rules
from spanwatch.labeling.features.word_lists import WordLists
from spanwatch.labeling.features.word_vectors import NO_VECTORS, WordVectors
from spanwatch.text import String
from spanwatch.text.tokens import ATTRIBUTES, TOKENIZER_VERSION, Tokens, Unit, tokenize

ANNOTATOR_TYPES: dict[str, type[Annotator]] = {
    each.type_name: each for each in (Knowledge, RecognizedValues, Rules, WordLists)
}
"""By `type_name`: the annotators that a stored model can name."""

_Annotator = TypeVar("_Annotator", bound=Annotator)


class StoredAnnotator(msgspec.Struct, frozen=True, omit_defaults=True):
    type_name: str
    digest: str  # Of its resource.
    resource: bytes | None = None  # If it is inline.


# A classifier loads a snapshot every few seconds, and reads each resource only once.
_in_use: WeakValueDictionary[StoredAnnotator, Annotator] = WeakValueDictionary()


class FeatureExtractor:
    """A model's tokenizer, annotators and feature templates, none of which change once it has learned."""

    def __init__(
        self,
        unit: Unit,
        specs: TemplateSpecs,
        annotators: Sequence[Annotator] = (),
        tokenizer: int = TOKENIZER_VERSION,
    ) -> None:
        require(1 <= tokenizer <= TOKENIZER_VERSION)
        self.unit = unit
        self.tokenizer = tokenizer  # Its version.
        self.specs = specs
        self.annotators = tuple(annotators)
        attributes = dict(TOKEN_ATTRIBUTES)
        added = [attribute for annotator in annotators for attribute in annotator.attributes]
        for column, (name, scope, is_coarse) in enumerate(added, ATTRIBUTES):
            if name in attributes:
                raise ValueError(f"two token attributes are named {name!r}")
            attributes[name] = Attribute(column, scope, is_coarse)
        self.attributes = attributes
        self.attribute_columns = ATTRIBUTES + len(added)
        self.features = compile_features(specs, attributes)
        self.lists = self._annotator_of(WordLists)
        self.rules = self._annotator_of(Rules)
        knowledge = self._annotator_of(Knowledge)
        self.vectors = WordVectors(knowledge.vectors, attributes[ENTRY].column) if knowledge else NO_VECTORS

    def _annotator_of(self, kind: type[_Annotator]) -> _Annotator | None:
        return next((annotator for annotator in self.annotators if isinstance(annotator, kind)), None)

    def with_rules(self, rules: Rules | None) -> "FeatureExtractor":
        """A copy with other rules. They add no attribute, so all else stays."""
        changed = copy(self)
        others = [annotator for annotator in self.annotators if annotator is not self.rules]
        changed.annotators, changed.rules = tuple([*others, rules] if rules else others), rules
        return changed

    def template_number(self, name: str) -> int:
        return 1 + list(self.specs).index(name)

    def tokenize(self, strings: Sequence[String]) -> Tokens:
        """Tokens whose `attributes` have the annotators' columns after the tokenizer's."""
        spare_columns = self.attribute_columns - ATTRIBUTES
        tokens = tokenize(strings, self.unit, version=self.tokenizer, spare_columns=spare_columns)
        column = ATTRIBUTES
        for annotator in self.annotators:
            values = annotator.annotate(strings, tokens)
            tokens.attributes[:, column : column + values.shape[1]] = values
            column += values.shape[1]
        return tokens

    def stored_annotators(self) -> list[StoredAnnotator]:
        return [
            StoredAnnotator(each.type_name, each.digest, each.resource if each.is_inline else None)
            for each in self.annotators
        ]

    def resources(self) -> dict[str, bytes]:
        """By digest, those that are not inline."""
        return {each.digest: each.resource for each in self.annotators if not each.is_inline}


def load_annotators(stored: Sequence[StoredAnnotator], resources: Mapping[str, bytes]) -> list[Annotator]:
    """`resources` are by digest. Only those that no live annotator holds are looked up."""
    return [_in_use.get(one) or _load_annotator(one, resources) for one in stored]


def _load_annotator(stored: StoredAnnotator, resources: Mapping[str, bytes]) -> Annotator:
    if stored.type_name not in ANNOTATOR_TYPES:
        raise BadModel(f"the model uses {stored.type_name!r}, which this release lacks; upgrade spanwatch")
    resource = stored.resource or resources.get(stored.digest)
    if resource is None:
        raise BadModel(f"the model lacks its {stored.type_name} ({stored.digest})")
    if digest_of(resource) != stored.digest:
        raise BadModel(f"the model was trained with other {stored.type_name} than it was given")
    annotator = _in_use[stored] = ANNOTATOR_TYPES[stored.type_name](resource)
    return annotator
