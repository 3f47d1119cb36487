"""Find what must be hidden in texts, and replace it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.labeling import Model, Snapshot
from spanwatch.limits import MAX_LENGTH
from spanwatch.masking.cues import find_cued, words_of_name
from spanwatch.masking.escapes import Unescaped, has_escapes
from spanwatch.masking.forms import find_forms
from spanwatch.masking.placeholders import PLACEHOLDER, Placeholders
from spanwatch.masking.repeats import Repeats, whole_words
from spanwatch.masking.values import LABELS, Value, merge_overlaps
from spanwatch.parsing.data_frames import unpacked_strings
from spanwatch.recognizers.alphabet import join_codes
from spanwatch.records import Span

_CHUNK = 2_048  # Texts scanned at once, which bounds memory.


class MaskedText(NamedTuple):
    text: str
    spans: list[Span]  # Each placeholder, with its offsets in `text`.
    replaced: list[tuple[int, int]]  # For each of those, the offsets that it replaces in the original.


class TextMasker:
    """The part of `Masker` that knows nothing of records."""

    def __init__(
        self,
        model: Model | Snapshot | None = None,
        *,
        key: bytes | str | None = None,
        unmasked: Iterable[str] = (),
        fields: Iterable[str] = (),
    ) -> None:
        self.snapshot = model.snapshot() if isinstance(model, Model) else model
        self.has_key = key is not None
        self.unmasked = frozenset([unmasked] if isinstance(unmasked, str) else unmasked)
        self.fields = frozenset(map(words_of_name, [fields] if isinstance(fields, str) else fields))
        self.fields_seen: set[str] = set()  # Those of `fields` that a record has had.
        self._placeholders = Placeholders(key)
        if model is None and (unknown := self.unmasked.difference(LABELS)):
            raise SpanwatchError(f"nothing is masked as {min(unknown)!r}; the labels are {', '.join(LABELS)}")

    def mask(self, text: str) -> str:
        return self.mask_batch([text])[0]

    def mask_batch(self, texts: Iterable[str]) -> list[str]:
        """The same as `mask` for each text, and many times faster."""
        return [masked.text for masked in self.mask_with_spans(texts)]

    def mask_with_spans(self, texts: Iterable[str]) -> list[MaskedText]:
        checked, masked = _checked(unpacked_strings(texts)), []
        for first in range(0, len(checked), _CHUNK):
            chunk = checked[first : first + _CHUNK]
            found = self.find(chunk)
            for index, (text, spans) in enumerate(zip(chunk, self.label(chunk), strict=True)):
                values = (
                    found.get(index, []) + self.values_of_spans(text, spans) if spans else found.get(index)
                )
                if not values:
                    masked.append(MaskedText(text, [], []))
                    continue
                if repeatable := [value for value in values if value.evidence == "context"]:
                    values += Repeats(repeatable).find(text)
                masked.append(self.replace(text, values))
        return masked

    def find(self, texts: Sequence[str]) -> dict[int, list[Value]]:
        """By index, the values that need no model, for the texts that have any. They may overlap."""
        found: dict[int, list[Value]] = defaultdict(list)
        for index, value in _find_in_both_spellings(texts):
            if value.evidence != "context" or not PLACEHOLDER.fullmatch(value.text):
                found[index].append(value)
        if self.unmasked:
            return {
                index: rest for index, values in found.items() if (rest := self._without_unmasked(values))
            }
        return dict(found)

    def label(self, texts: Sequence[str], confidence: bool = False) -> list[list[Span]]:
        """The model's spans."""
        return self.snapshot.label_batch(texts, confidence) if self.snapshot else [[]] * len(texts)

    def values_of_spans(self, text: str, spans: list[Span]) -> list[Value]:
        return [
            Value(
                *whole_words(text, span.start, span.end),
                span.label,
                span.text or "",
                "context",
                span.confidence,
            )
            for span in spans
            if span.label not in self.unmasked
        ]

    def replace(self, text: str, values: list[Value]) -> MaskedText:
        pieces, spans, replaced = [], [], []
        read = written = 0
        for value in merge_overlaps(values):
            placeholder = self._placeholders.of(value)
            start = written + value.start - read
            pieces += [text[read : value.start], placeholder]
            read, written = value.end, start + len(placeholder)
            spans.append(Span(start, written, value.label, placeholder, confidence=value.confidence))
            replaced.append((value.start, value.end))
        return MaskedText("".join(pieces) + text[read:], spans, replaced)

    def _without_unmasked(self, values: list[Value]) -> list[Value]:
        """A card number that is left as it is must not be masked as a guess at a phone number."""
        left = {(value.start, value.end) for value in values if value.label in self.unmasked}
        return [
            value
            for value in values
            if value.label not in self.unmasked
            and not (value.evidence == "guess" and (value.start, value.end) in left)
        ]


def _find_in_both_spellings(texts: Sequence[str]) -> Iterator[tuple[int, Value]]:
    """As written, and with escapes undone. A backslash or % may be no escape, so neither is enough alone."""
    escaped = [index for index, text in enumerate(texts) if has_escapes(text)]
    unescaped = [Unescaped(texts[index]) for index in escaped]
    spellings = [*texts, *(each.text for each in unescaped)]
    codes, bounds = join_codes(spellings)
    for index, value in chain(find_forms(spellings, codes, bounds), find_cued(spellings, codes, bounds)):
        if index < len(texts):
            yield index, value
        else:
            original = unescaped[index - len(texts)].original_offset
            yield (
                escaped[index - len(texts)],
                value._replace(start=original(value.start), end=original(value.end)),
            )


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("expected a list of texts; for one text, use mask")
    checked = list(texts)
    for index, text in enumerate(checked):
        if not isinstance(text, str):
            raise BadRecord("wrong_type", f"text {index}: expected a text, not {type(text).__name__}")
        if len(text) > MAX_LENGTH:
            raise BadRecord("too_large", f"text {index}: longer than the limit of {MAX_LENGTH:,} characters")
    return checked
