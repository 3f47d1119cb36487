"""What the teaching page can ask for. One session serves every tab; a tab keeps its own draft and undo."""

import re
from collections.abc import Mapping
from itertools import islice

from spanwatch.picking import Picker
from spanwatch.picking.sampling import leading
from spanwatch.records import Span, SpanTuple
from spanwatch.text.tokens import Unit
from spanwatch_services.teaching import views
from spanwatch_services.teaching.examples import Example, Record, check_spans, ordered_spans, outermost_first
from spanwatch_services.teaching.source import TeachingSource
from spanwatch_services.web.responses import Refusal

SEARCH_RESULTS = 30
RECENT_EXAMPLES = 6


class Session:
    """Not for use from several threads at once."""

    def __init__(self, source: TeachingSource) -> None:
        self.source = source
        self._shown: set[str] = set()
        self._random: set[str] = set()  # Those of them that were drawn at random.
        self._picker = Picker([])
        self._pool: list[str] = []  # The key at each of the picker's positions.
        self._pool_from: Mapping[str, Record] | None = None

    def next(self, skipped_too: bool = False) -> views.RecordView | None:
        """A record that no tab has been shown, and that is not taught."""
        if skipped_too:
            self._shown.clear()
        if skipped_too or self._pool_from is not self.source.records:
            self._fill_pool()
        if not (view := self._pick()):
            self._fill_pool()  # There can be more records than a pool holds.
        return view or self._pick()

    def open(self, key: str, reason: str | None = None) -> views.RecordView:
        record, example = self._record(key), self.source.examples.get(key)
        self._shown.add(key)
        tokens = views.tokens_of(record.string, self.source.snapshot())
        tail = views.as_text(record.string[tokens[-1].end if tokens else 0 :])
        saved = example.spans if example else None
        return views.RecordView(key, record.id, tokens, tail, self._guess(record), saved, reason)

    def save(
        self, key: str, spans: list[SpanTuple] | None, previous: list[SpanTuple] | None
    ) -> list[SpanTuple] | None:
        """Make these a record's spans, or with None take its example back. Returns them as they are saved.

        `previous` is what the tab knows to be saved, so that no tab replaces another's work unawares.
        """
        record, example = self._record(key), self.source.examples.get(key)
        saved = example.spans if example else None
        spans = None if spans is None else outermost_first(spans)
        if spans == saved:  # Such as a second try, after an answer was lost.
            return saved
        if previous != saved:
            raise Refusal(409, "conflict", "this record was changed in another tab", saved=saved)
        if spans is None:
            self.source.save(key, None)
            return None
        check_spans(record.string, spans)
        example = example or Example(record, [], ordered_spans(self._guess(record)), key in self._random)
        self.source.save(key, example._replace(spans=spans))
        return spans

    def search(self, query: str) -> list[views.Excerpt]:
        """Records and examples that hold this text, in any case."""
        pattern, examples = re.compile(re.escape(query), re.IGNORECASE), self.source.examples
        records = {key: example.record for key, example in examples.items()} | dict(self.source.records)
        texts = ((key, views.as_text(record.string)) for key, record in records.items())
        found = (
            views.Excerpt(key, views.excerpt(text, match.start()), key in examples)
            for key, text in texts
            if (match := pattern.search(text))
        )
        return list(islice(found, SEARCH_RESULTS))

    def progress(self) -> views.Progress:
        source, snapshot = self.source, self.source.snapshot()
        examples = source.examples
        recent = [
            views.Excerpt(key, views.excerpt(views.as_text(examples[key].record.string)), True)
            for key in list(examples)[: -RECENT_EXAMPLES - 1 : -1]
        ]
        return views.Progress(
            reads=source.reads,
            writes=source.writes,
            examples=len(examples),
            left=len(source.records) - sum(key in source.records for key in examples),
            labels=views.label_counts(examples.values(), snapshot.labels if snapshot else []),
            recent=recent,
        )

    def _fill_pool(self) -> None:
        records, examples = self.source.records, self.source.examples
        seen = self._shown.union(examples)
        pool = leading((key, record) for key, record in records.items() if key not in seen)
        taught = [example.record.string for example in examples.values()]
        self._picker = Picker([record.string for record in pool.values()], taught, self._unit())
        self._pool, self._pool_from = list(pool), records

    def _pick(self) -> views.RecordView | None:
        while pick := self._picker.pick(self.source.snapshot()):
            key = self._pool[pick.position]
            if key not in self._shown and key not in self.source.examples:
                if pick.reason == "random":
                    self._random.add(key)
                return self.open(key, pick.reason)
        return None

    def _record(self, key: str) -> Record:
        example = self.source.examples.get(key)
        record = example.record if example else self.source.records.get(key)
        if record is None:
            raise Refusal(404, "unknown_record", f"this record is no longer in {self.source.reads}")
        return record

    def _guess(self, record: Record) -> list[Span]:
        snapshot = self.source.snapshot()
        return snapshot.label(record.string, confidence=True) if snapshot else []

    def _unit(self) -> Unit:
        snapshot = self.source.snapshot()
        return snapshot.options.tokens if snapshot else "words"
