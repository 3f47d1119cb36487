"""A spaCy pipeline component: `nlp.add_pipe("spanwatch", config={"model": "orders.model"})`.

spaCy imports this module in every pipeline, through an entry point, so it loads no kernel until one is used.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanwatch.errors import SpanwatchError
from spanwatch.extras import import_extra
from spanwatch.records import Span

if TYPE_CHECKING:
    from spacy.tokens import Doc

    from spanwatch.labeling import Snapshot

spacy = import_extra("spacy", "spacy", "the spaCy component")

_FILE_NAME = "snapshot"


class SpanwatchComponent:
    """Puts all of a model's spans in `doc.spans[spans_key]`, widened to spaCy's tokens.

    With `set_ents`, the outermost ones that overlap no entity of an earlier component join `doc.ents` too.
    A saved pipeline holds the model, and needs its file no longer.
    """

    def __init__(self, model: str | None, spans_key: str, set_ents: bool) -> None:
        self._path, self._spans_key, self._set_ents = model, spans_key, set_ents

    @cached_property
    def snapshot(self) -> "Snapshot":
        """Assign to it to use a model that is in memory."""
        from spanwatch.labeling.snapshot_files import load_snapshot

        if self._path is None:
            raise SpanwatchError('the spaCy component has no model; give it config={"model": PATH}')
        return load_snapshot(self._path)

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty until the model is loaded, since spaCy asks while it builds a saved pipeline."""
        return tuple(self.snapshot.labels) if "snapshot" in vars(self) else ()

    def __call__(self, doc: "Doc") -> "Doc":
        return self._annotated(doc, self.snapshot.label(doc.text))

    def pipe(self, docs: Iterable["Doc"], batch_size: int = 1000) -> Iterator["Doc"]:
        docs = iter(docs)
        while batch := list(islice(docs, batch_size)):
            yield from map(self._annotated, batch, self.snapshot.label_batch([doc.text for doc in batch]))

    def to_bytes(self, **options: Any) -> bytes:
        return self.snapshot.to_bytes()

    def from_bytes(self, data: bytes, **options: Any) -> Self:
        from spanwatch.labeling import Snapshot

        self.snapshot = Snapshot.from_bytes(data)
        return self

    def to_disk(self, path: str | Path, **options: Any) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, _FILE_NAME).write_bytes(self.to_bytes())

    def from_disk(self, path: str | Path, **options: Any) -> Self:
        return self.from_bytes(Path(path, _FILE_NAME).read_bytes())

    def _annotated(self, doc: "Doc", spans: list[Span]) -> "Doc":
        found = [doc.char_span(span.start, span.end, span.label, alignment_mode="expand") for span in spans]
        doc.spans[self._spans_key] = found
        if self._set_ents:
            if earlier := list(doc.ents):
                taken = {index for entity in earlier for index in range(entity.start, entity.end)}
                found = [span for span in found if taken.isdisjoint(range(span.start, span.end))]
            doc.set_ents(earlier + spacy.util.filter_spans(found))
        return doc


@spacy.Language.factory(
    "spanwatch",
    default_config={"model": None, "spans_key": "spanwatch", "set_ents": True},
    assigns=["doc.spans", "doc.ents"],
)
def make_component(
    nlp: Any, name: str, model: str | None, spans_key: str, set_ents: bool
) -> SpanwatchComponent:
    return SpanwatchComponent(model, spans_key, set_ents)
