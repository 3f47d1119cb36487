"""From strings to what feature templates read. Training and labeling both come through here."""

from collections.abc import Mapping, Sequence
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from spanwatch.errors import BadModel
from spanwatch.labeling.envelope import require
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.feature_templates import (
    TOKEN_ATTRIBUTES,
    Attribute,
    TemplateSpecs,
    compile_features,
)
from spanwatch.text import String
from spanwatch.text.tokens import ATTRIBUTES, TOKENIZER_VERSION, Tokens, Unit, tokenize

ANNOTATOR_TYPES: dict[str, type[Annotator]] = {}
"""By `type_name`: the annotators that a stored model can name."""


class StoredAnnotator(msgspec.Struct, frozen=True):
    type_name: str
    digest: str  # Of its resource.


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

    def tokenize(self, strings: Sequence[String]) -> Tokens:
        """Tokens whose `attributes` have the annotators' columns after the tokenizer's."""
        tokens = tokenize(strings, self.unit, version=self.tokenizer)
        if not self.annotators:
            return tokens
        added = [annotator.annotate(strings, tokens) for annotator in self.annotators]
        return tokens._replace(attributes=np.hstack([tokens.attributes, *added], dtype=np.uint32))

    def stored_annotators(self) -> list[StoredAnnotator]:
        return [StoredAnnotator(annotator.type_name, annotator.digest) for annotator in self.annotators]

    def resources(self) -> dict[str, bytes]:
        """By digest."""
        return {annotator.digest: annotator.resource for annotator in self.annotators}


def load_annotators(stored: Sequence[StoredAnnotator], resources: Mapping[str, bytes]) -> list[Annotator]:
    """`resources` are by digest. Only those that no live annotator holds are looked up."""
    return [_in_use.get(one) or _load_annotator(one, resources) for one in stored]


def _load_annotator(stored: StoredAnnotator, resources: Mapping[str, bytes]) -> Annotator:
    if stored.type_name not in ANNOTATOR_TYPES:
        raise BadModel(f"the model uses {stored.type_name!r}, which this release lacks; upgrade spanwatch")
    resource = resources.get(stored.digest)
    if resource is None:
        raise BadModel(f"the model's {stored.type_name} ({stored.digest}) is missing")
    annotator = ANNOTATOR_TYPES[stored.type_name](resource)
    if annotator.digest != stored.digest:
        raise BadModel(f"the model's {stored.type_name} is not the one that it was trained with")
    _in_use[stored] = annotator
    return annotator
