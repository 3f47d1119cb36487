"""Annotators give tokens more attributes than the tokenizer does, from a resource such as a word list."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import xxhash

from spanwatch.labeling.features.feature_templates import TemplateSpecs
from spanwatch.text import String
from spanwatch.text.tokens import Tokens


class AttributeSpec(NamedTuple):
    name: str  # As feature templates name it. It has no space and no `@`.
    scope: int  # TOKEN if its value follows from the token's own text, and else STRING or NEIGHBORS.
    is_coarse: bool = False  # Whether it has at most some dozens of common values.


def digest_of(resource: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(resource)


class Annotator(ABC):
    """Immutable, and safe to share between threads.

    Its `resource` holds all that its values depend on. Models and snapshots store the resource's digest, and
    open only with that very resource. To add a type of annotator, list it in `extractor.ANNOTATOR_TYPES`.
    """

    type_name: ClassVar[str]
    """Names the class in stored models."""

    is_inline: ClassVar[bool] = False
    """Whether its resource is stored beside its digest, so that a snapshot needs nothing else."""

    attributes: Sequence[AttributeSpec]
    """The columns that `annotate` writes."""

    templates: TemplateSpecs
    """What a new model adds to its default feature templates."""

    def __init__(self, resource: bytes) -> None:
        """A subclass reads the resource here, and raises ValueError if it is damaged."""
        self.resource = resource

    @cached_property
    def digest(self) -> str:
        return digest_of(self.resource)

    @abstractmethod
    def describe(self) -> object:
        """What a model's summary says of it, as JSON values."""

    @abstractmethod
    def annotate(self, strings: Sequence[String], tokens: Tokens) -> np.ndarray:
        """uint32[tokens, len(attributes)]. A string's values must not depend on the rest of its batch."""
