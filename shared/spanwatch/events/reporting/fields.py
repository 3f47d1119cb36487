"""Values that surge, numbers that shift, and templates and values that are new, put into words."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from spanwatch.events.alerts import Kind, Phrase, hundredths, moment, p_value
from spanwatch.events.baselines.field_index import FieldShift, FieldSurge
from spanwatch.events.baselines.history import History
from spanwatch.events.frames.dates import is_date
from spanwatch.events.frames.fields import Field, FieldValues, template_name
from spanwatch.events.frames.wording import Severity, severity_of, template_of
from spanwatch.events.grouping.clustering import MAX_EXAMPLES
from spanwatch.events.grouping.independence import share_of_authors
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import StoryKeys
from spanwatch.events.keys import make_key
from spanwatch.events.long_term.novelty import Novelty
from spanwatch.events.long_term.routines import Routines, Size
from spanwatch.events.reporting.findings import AlertBody, Finding, Subject, scope_of
from spanwatch.events.reporting.quoting import example, one_line, rounded
from spanwatch.events.statistics.significance import MIN_AUTHORS
from spanwatch.records import Document
from spanwatch.text.words import split

_MAX_FINDINGS = 50  # Of one kind in one frame; the most significant are kept.
# A pod's name, ids and labels, and its container's id and image: a rollout changes them all.
_INSTANCE_LABEL = re.compile(
    r"(?:^|[._])(?:pod(?:[._]?(?:name|u?id|ip))?|(?:container|docker)[._]?(?:id|hash|image)"
    r"|pod-template-hash|controller-revision-hash)$|^(?:kubernetes|k8s)\.(?:labels|annotations)\.",
    re.IGNORECASE,
)
_POD_NAME = re.compile(r"[a-z0-9-]+-[b-df-hj-np-tv-xz24-9]{6,10}-[b-df-hj-np-tv-xz24-9]{5}")


def key_of(field: Field, value: str | None) -> int:
    """A value is the same in any template. A field's numbers, for which the value is None, are not."""
    return make_key("number", *field) if value is None else make_key("value", field.label, value)


class FieldReporter:
    """For the last frame of a history."""

    def __init__(self, history: History, muted: Muted, routines: Routines) -> None:
        self._history, self._frame, self._muted, self._routines = history, history.frame, muted, routines

    def findings(self, novelties: list[Novelty]) -> list[Finding]:
        fields = self._history.fields
        surges = sorted(fields.surges, key=lambda each: each.surge.log_p)
        shifts = sorted(fields.shifts, key=lambda each: each.shift.log_p)
        findings = [
            *map(self._novel, novelties[:_MAX_FINDINGS]),
            *map(self._number, shifts[:_MAX_FINDINGS]),
            *map(self._value, surges[:_MAX_FINDINGS]),
        ]
        return [finding for finding in findings if finding]

    def _value(self, found: FieldSurge) -> Finding | None:
        (values, surge), start = found, self._frame.start
        key, documents = key_of(values.field, surge.value), _holding(values, surge.value)
        if is_date(surge.value) or self._routines.explains(key, start, Size(surge.in_frame, surge.short)):
            return None
        if _names_an_instance(values.field.label, surge.value, self._frame.received[documents[0]]):
            return None
        subject = Subject(template=values.field.template, label=values.field.label, value=surge.value)
        authors = share_of_authors(self._frame.received[n] for n in documents)
        if surge.gradual and self._frame.received[documents[0]].author:
            authors = share_of_authors(
                [*self._earlier(subject), *(self._frame.received[n] for n in documents)]
            )
        if authors < 0.5 or round(surge.observed * authors) < MIN_AUTHORS:
            return None
        title = f"{one_line(values.field.label)} = {one_line(surge.value)}"
        phrase = Phrase(title, round(surge.observed), hundredths(surge.expected), p_value(surge.log_p))
        finding = self._finding("value", surge.log_p, phrase, documents, subject, key)
        if finding:
            finding.keys.keys.append(split([surge.value]).digest.item())  # The same words as a phrase.
            if surge.gradual:
                finding.describe = partial(_with_since, finding.describe(), self._window_start())
        return finding

    def _number(self, found: FieldShift) -> Finding | None:
        (values, shift), key = found, key_of(found.values.field, None)
        is_up = shift.median > shift.usual
        subject = Subject(template=values.field.template, label=values.field.label)
        subject.low, subject.high = (shift.limit, math.inf) if is_up else (-math.inf, shift.limit)
        pairs = zip(values.documents, values.numbers, strict=True)
        documents = [document for document, n in pairs if n is not None and subject.low <= n <= subject.high]
        size = Size(abs(shift.median) if is_up else 1, 0)
        if not documents or self._routines.explains(make_key(key, is_up), self._frame.start, size):
            return None
        template = template_of(self._frame.received[documents[0]])
        name = one_line(values.field.label) + (f' in "{one_line(template)}"' if template else "")
        title = f"{name}: {rounded(shift.median)}, usually {rounded(shift.usual)}"
        phrase = Phrase(title, shift.observed, hundredths(shift.expected), p_value(shift.log_p))
        return self._finding("number", shift.log_p, phrase, documents, subject, key)

    def _novel(self, novelty: Novelty) -> Finding | None:
        """Its p-value is the Good-Turing chance of something new, after so many that were not."""
        document, log_p = self._frame.received[novelty.document], -math.log(novelty.seen + 1)
        if values := novelty.values:
            if _names_an_instance(values.field.label, novelty.value, document):
                return None
            title = f"{one_line(values.field.label)} = {one_line(novelty.value)}"
            subject = Subject(template=values.field.template, label=values.field.label, value=novelty.value)
            key, documents = key_of(values.field, novelty.value), _holding(values, novelty.value)
        elif template := template_name(document):
            title, subject = one_line(template_of(document) or document.text), Subject(template=template)
            key = make_key("template", template)
            if self._routines.is_scheduled(key, self._frame.start):
                return None
            documents = [n for n, each in enumerate(self._frame.received) if template_name(each) == template]
        else:
            title, subject = one_line(document.text), Subject(text=document.text)
            key, documents = make_key("template", novelty.value), [novelty.document]
        last_seen = None if novelty.last_seen is None else moment(novelty.last_seen)
        phrase = Phrase(title, len(documents), 0.0, p_value(log_p), last_seen=last_seen)
        return self._finding("novel", log_p, phrase, documents, subject, key)

    def _finding(
        self, kind: Kind, log_p: float, title: Phrase, documents: list[int], subject: Subject, key: int
    ) -> Finding | None:
        """None if it is muted. `documents` are in `Frame.received`."""
        frame, first = self._frame, self._frame.received[documents[0]]
        distinct = np.unique(frame.distinct_of[documents])
        distinct = distinct[distinct >= 0]
        if self._is_muted(title.text if subject.label else "", distinct):
            return None
        digests = frame.words.digest[distinct[:1]].tolist()  # Its template, as a whole text.
        is_most_of_them = 2 * len(documents) >= frame.copies[distinct].sum()
        is_error = kind == "number" or severity_of(first.level) == Severity.ERROR
        streams = [name for name, _ in Counter(frame.received[n].stream for n in documents).most_common()]
        keys = StoryKeys(
            lead=[key, *digests] if is_most_of_them and kind != "novel" else [key],
            keys=[key, *digests] if is_most_of_them else [key],
            since=frame.start,
            symptom="error" if is_error else None,
            streams=list(map(make_key, streams)),
            documents=0 if kind == "number" else len(documents),
        )
        return Finding(
            kind, log_p, keys, partial(self._describe, title, documents, streams, subject), distinct
        )

    def _is_muted(self, title: str, distinct: np.ndarray) -> bool:
        muted = self._muted
        if not muted:
            return False
        return muted.within_text(title) or 2 * sum(map(muted.silences_document, distinct.tolist())) > len(
            distinct
        )

    def _describe(
        self, title: Phrase, documents: list[int], streams: list[str | None], subject: Subject
    ) -> AlertBody:
        frame, phrases = self._frame, [title]
        holders = [frame.received[n] for n in dict.fromkeys(documents)]
        if subject.value is not None and (template := template_of(holders[0])):
            phrases.append(
                Phrase(one_line(template), len(holders), title.expected, title.p_value, context=True)
            )
        examples = [example(d, max(d.text.find(subject.value or ""), 0)) for d in holders[:MAX_EXAMPLES]]
        scope = scope_of(streams, len(frame.streams), len(self._history.streams))
        return AlertBody(frame.start, max(len(holders), title.documents), scope, phrases, examples, subject)

    def _window_start(self) -> int:
        return self._history.store.time_of_frame(self._history.window.start)

    def _earlier(self, subject: Subject) -> Iterator[Document]:
        """The stored documents of the last few hours that have a value, as far as its words show them."""
        history, words = self._history, split([subject.value or ""]).of(0)
        found = history.find(words, history.window).texts[-100:].tolist() if len(words) else []
        return filter(subject.matches, map(history.store.document, found))


def _names_an_instance(label: str, value: str, document: Document) -> bool:
    """Whether a log's value changes with each rollout, and was not asked for with `watch`."""
    if not document.template or label in (document.watched or ()):
        return False
    return bool(_INSTANCE_LABEL.search(label) or _POD_NAME.fullmatch(value))


def _holding(values: FieldValues, value: str) -> list[int]:
    return [document for document, text in zip(values.documents, values.texts, strict=True) if text == value]


def _with_since(body: AlertBody, since: int) -> AlertBody:
    body.since = since
    return body
