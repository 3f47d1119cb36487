"""The templates and values that have ever been seen, so that a new one can be told from them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import xxhash

from spanwatch.events.frames.dates import is_date
from spanwatch.events.frames.fields import FieldValues, template_name
from spanwatch.events.frames.frame import Frame
from spanwatch.events.frames.wording import Severity, is_fatal, severity_of
from spanwatch.events.keys import make_key
from spanwatch.events.options import DAY, HOUR, WEEK
from spanwatch.records import Document

WARM_UP_FRAMES = 12
MAX_TEMPLATES = 50_000  # Past each of these, what has been away longest is forgotten.
MAX_FIELDS = 2000
_FATAL_PAUSE, _ERROR_PAUSE = 6 * HOUR, DAY  # After so long without it, such a line is new again.
_USUAL_RETURNS = 3  # Where errors have come back so often in a week, one more is no news.
_MAX_VALUES, _MAX_NUMBERS = 100, 20  # A field with more is open-ended, and none of its values is novel.
_MIN_SEEN, _MIN_FRAMES = 200, 30  # Before a field can be settled.
_WORD_WITH_DIGIT = re.compile(r"\S*\d\S*")

_Logged = list[tuple[int, Document]]  # Those with a template or a level, by their index in `Frame.received`.


class Novelty(NamedTuple):
    document: int  # In `Frame.received`: the first that has it.
    values: FieldValues | None  # None for a template, or for the text of an error that has none.
    value: str
    seen: int  # How many values of its field, or else documents, came before it.
    last_seen: int | None = None  # For an error that is back: the start of its last frame.


class Growth(msgspec.Struct, array_like=True):
    """How a set of values has grown."""

    seen: int = 0
    frames: int = 0
    news: list[int] = []  # `seen` at the last three frames that brought a new value.

    @property
    def is_settled(self) -> bool:
        """Whether at most two frames brought a new value in the last three quarters of all that it saw."""
        return self.seen >= _MIN_SEEN and self.frames >= _MIN_FRAMES and 4 * self.news[0] <= self.seen

    def add_frame(self, count: int, has_new: bool) -> None:
        if has_new or not self.news:
            self.news = [*self.news[-2:], self.seen]
        self.seen += count
        self.frames += 1


class KnownField(msgspec.Struct, array_like=True):
    growth: Growth
    values: list[int] | None  # None once it is open-ended.


class Known(msgspec.Struct):
    """All are known by hashes. In each dict, the least recently seen comes first."""

    frames: int = 0
    documents: int = 0
    templates: dict[int, None] = {}
    template_growth: Growth = msgspec.field(default_factory=Growth)
    error_growth: Growth = msgspec.field(default_factory=Growth)  # Of errors that have no template.
    fields: dict[int, KnownField] = {}
    last_error: dict[int, int] = {}  # For each template of errors or worse, the start of its last frame.
    returns: list[int] = []  # The last few frames in which an error was back after a pause.

    def add_frame(self, frame: Frame, fields: Sequence[FieldValues], frame_length: int) -> list[Novelty]:
        """Returns what is new and should not have been."""
        novelties = []
        if logged := [(n, each) for n, each in enumerate(frame.received) if each.template or each.level]:
            novelties += self._add_templates(frame, logged)
            novelties += self._add_errors(frame, logged, frame_length)
            _trim(self.templates, MAX_TEMPLATES)
            _trim(self.last_error, MAX_TEMPLATES)
        for values in fields:
            novelties += self._add_values(values)
        _trim(self.fields, MAX_FIELDS)
        self.frames += 1
        self.documents += len(frame.received)
        return novelties if self.frames > WARM_UP_FRAMES else []

    def _add_templates(self, frame: Frame, logged: _Logged) -> list[Novelty]:
        """A new error always counts. A new warning, or a template with no level, counts if those are rare."""
        templates: dict[str, int] = {}
        errors: dict[str, int] = {}
        for index, document in logged:
            if name := template_name(document):
                first = templates.setdefault(name, index)
                if document.level != frame.received[first].level and _is_error(document.level):
                    templates[name] = index
            elif _is_error(document.level):
                errors.setdefault(" ".join(_WORD_WITH_DIGIT.sub("", document.text[:200]).split()), index)
        novelties = []
        if templates:
            growth, new = self.template_growth, self._new_templates(templates, frame)
            for name, index in new:
                severity = severity_of(frame.received[index].level)
                if severity == Severity.ERROR or (severity != Severity.NORMAL and growth.is_settled):
                    novelties.append(Novelty(index, None, name, self.documents))
            growth.add_frame(len(logged), bool(new))
        if errors or not templates:
            growth, new = self.error_growth, self._new_templates(errors, frame)
            if growth.is_settled:
                novelties += [Novelty(index, None, text, growth.seen) for text, index in new]
            growth.add_frame(len(logged), bool(new))
        return novelties

    def _add_errors(self, frame: Frame, logged: _Logged, frame_length: int) -> list[Novelty]:
        """Returns the fatal lines that are back after a pause, and the errors too if that is rare."""
        fatal_lines: list[Novelty] = []
        errors: list[Novelty] = []
        for index, document in logged:
            if _is_error(document.level) and (name := template_name(document)):
                key, is_worse = make_key(name), is_fatal(document.level)
                last = self.last_error.pop(key, frame.start)
                self.last_error[key] = frame.start
                if frame.start - last >= max(_FATAL_PAUSE if is_worse else _ERROR_PAUSE, 2 * frame_length):
                    novelty = Novelty(index, None, name, self.documents, last)
                    (fatal_lines if is_worse else errors).append(novelty)
        if not errors:
            return fatal_lines
        recent = [start for start in self.returns if frame.start - start <= max(WEEK, 30 * frame_length)]
        self.returns = [*recent, frame.start][-_USUAL_RETURNS:]
        return fatal_lines + errors if len(recent) < _USUAL_RETURNS else fatal_lines

    def _new_templates(self, firsts: dict[str, int], frame: Frame) -> list[tuple[str, int]]:
        """An error is new even if its template is known at a lower level."""
        new = []
        for name, index in firsts.items():
            document = frame.received[index]
            is_error = _is_error(document.level)
            key = make_key(name, is_error)
            is_known = self.templates.pop(key, False) is None
            if not is_known and not any(
                make_key(old, is_error) in self.templates for old in document.replaces or ()
            ):
                new.append((name, index))
            self.templates[key] = None
        return new

    def _add_values(self, values: FieldValues) -> list[Novelty]:
        key = make_key(*values.field)
        field = self.fields.pop(key) if key in self.fields else KnownField(Growth(), [])
        self.fields[key] = field
        if field.values is None:
            return []
        new = [text for text in dict.fromkeys(values.texts) if _hash(text) not in field.values]
        novelties = []
        if new and field.growth.is_settled:
            firsts = dict(zip(reversed(values.texts), reversed(values.documents), strict=True))
            novelties = [
                Novelty(firsts[text], values, text, field.growth.seen) for text in _not_dates(new[:10])
            ]
        field.growth.add_frame(len(values.texts), bool(new))
        field.values += map(_hash, new)
        if len(field.values) > (_MAX_VALUES if None in values.numbers else _MAX_NUMBERS):
            field.values = None
        return novelties


def _is_error(level: str | None) -> bool:
    return severity_of(level) == Severity.ERROR


def _hash(text: str) -> int:
    """32 bits are enough among a hundred values, and take less room."""
    return xxhash.xxh32_intdigest(text.encode())


def _not_dates(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if not is_date(text)]


def _trim(items: dict, size: int) -> None:
    if len(items) > size:
        for key in list(islice(items, len(items) - size)):
            del items[key]
