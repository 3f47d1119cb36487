"""`LogParser`, the interface to this package."""

import io
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import msgspec
import numpy as np

from spanwatch.atomic_files import write_atomically
from spanwatch.errors import BadModel, BadRecord, SpanwatchError, setting
from spanwatch.limits import DEFAULT_MAX_TEMPLATES, MAX_LABEL_LENGTH
from spanwatch.log_templates import storage
from spanwatch.log_templates.lines.reading import read_layout
from spanwatch.log_templates.lines.shapes import find_shapes
from spanwatch.log_templates.lines.tokens import tokenize
from spanwatch.log_templates.lines.traces import thrown
from spanwatch.log_templates.mining.miner import Miner
from spanwatch.log_templates.mining.teaching import taught_tokens
from spanwatch.log_templates.output.plans import Plan, packed
from spanwatch.log_templates.output.times import LineTimes
from spanwatch.log_templates.output.writer import write_records
from spanwatch.log_templates.planner import Planner
from spanwatch.parsing.data_frames import unpacked_strings
from spanwatch.parsing.times import check_time_format
from spanwatch.records import Span, TrainingRecord, plain_label

_BATCH_CHARACTERS = 2**19  # The arrays of a batch then fit the processor's cache.


class TemplateSummary(NamedTuple):
    id: str
    template: str
    count: int  # type: ignore[assignment]
    level: str  # Of its first line; may be empty.
    labels: list[str]  # Of its slots, in order.


class SharedTemplates(Protocol):
    """A store through which several parsers learn one set of templates."""

    def pull(self, miner: Miner) -> bool:
        """Bring the miner up to date, which undoes changes that were refused. True if that changed it."""

    def push(self, miner: Miner) -> bool:
        """Store the miner's changes. False if another parser stored its own since the last pull."""


class LogParser:
    """Finds the time, level, source, template and values of log entries, and learns templates as it goes.

    >>> parser = LogParser()
    >>> [record] = parser.parse(["2024-03-07 09:05:00 WARN [api] retry 2 of 5"])
    >>> record["level"], record["stream"], record["template"]
    ('WARN', 'api', 'retry <*> of <*>')

    With `frozen`, nothing is learned, and a line that fits no template is marked `unmatched`. `timezone` is
    that of times that name none, and `time_format` is for ambiguous times. Use it from one thread at a time.
    """

    def __init__(
        self,
        *,
        frozen: bool = False,
        max_templates: int = DEFAULT_MAX_TEMPLATES,
        time_format: str | None = None,
        timezone: str | None = None,
        shared: SharedTemplates | None = None,
    ) -> None:
        if max_templates < 1:
            raise SpanwatchError(f"{setting('max_templates')} must be at least 1")
        if time_format:
            check_time_format(time_format)
        self.frozen = frozen
        self._miner = Miner(max_templates)
        self._planner = Planner(self._miner, frozen)
        self._shared = shared
        self.time_format, self.timezone = time_format, timezone
        self._announced: dict[str, set[str]] = {}  # By template, the ids that a record has said it replaces.
        self.start_log()

    @classmethod
    def from_bytes(cls, data: bytes, **options: Any) -> Self:
        """A parser with the templates of `to_bytes`, and the constructor's options."""
        parser = cls(**options)
        for template in storage.decode_file(data):
            parser._miner.put(template)
            parser._announced[template.id] = set(template.replaces)
        return parser

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        try:
            return cls.from_bytes(Path(path).read_bytes(), **options)
        except BadModel as error:
            raise BadModel(f"{path}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """A crash or a full disk leaves any earlier file as it was."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        return storage.encode_file(sorted(self._miner.templates.values(), key=lambda each: each.created))

    def templates(self) -> list[TemplateSummary]:
        """The commonest first."""
        found = sorted(self._miner.templates.values(), key=lambda each: (-each.count, each.created))
        return [TemplateSummary(each.id, each.text, each.count, each.level, each.labels) for each in found]

    def start_log(self, written_at: float | None = None, in_order: bool = True) -> None:
        """Say that the next entries are from another log, so that their times owe nothing to earlier ones.

        A time with no year is at most `written_at`, by default the present. Without `in_order`, the entries
        are unrelated: one with no time does not take that of the one before it.
        """
        self._times = LineTimes(self.time_format, self.timezone, written_at, in_order)

    def synchronize(self) -> None:
        """Take the templates of the shared store, if there is one. An empty store takes this parser's."""
        self._learn([], [])

    def repeat_replaces(self) -> None:
        """Have the next record of each template list again all the ids that it replaces."""
        self._announced = {}

    def parse(self, entries: Iterable[str]) -> list[dict[str, Any]]:
        """One record for each entry. An entry is a line, with any lines that continue it."""
        return list(map(msgspec.json.decode, io.BytesIO(self.parse_json(entries))))

    def parse_json(self, entries: Iterable[str]) -> bytes:
        """The records of `parse` as JSON Lines, several times faster."""
        if isinstance(entries, str):
            raise TypeError("give a list of entries, not one string")
        entries = entries if isinstance(entries, list) else list(unpacked_strings(entries))
        ends = np.cumsum(np.fromiter(map(len, entries), np.int64, len(entries)) + 1)
        cuts = (np.flatnonzero(np.diff(ends // _BATCH_CHARACTERS)) + 1).tolist()
        batches = [entries[start:end] for start, end in zip([0, *cuts], [*cuts, len(entries)], strict=True)]
        return b"".join([self._parse_batch(batch) for batch in batches if batch])

    def teach(self, example: TrainingRecord) -> None:
        """Make each marked part of the example's message a slot with the span's label.

        Its unmarked words stay constant from now on. Spans in the header are ignored.
        """
        if not isinstance(example.string, str):
            raise BadRecord("wrong_type", "an example of a log line needs a text, and the record has symbols")
        [shape], _, lines, _ = find_shapes([example.string])
        layout = read_layout(shape)
        if layout.stand_in:
            raise BadRecord("bad_span", "the fields of an access log have their names already")
        start, end = layout.message
        origins = lines.origins[start:end].tolist()
        in_message = []
        for span in example.spans:
            label = plain_label(span.label)
            if not 0 <= span.start < span.end <= len(example.string):
                raise BadRecord("bad_span", "a span is empty, or is not inside the text")
            if not 0 < len(label) <= MAX_LABEL_LENGTH:
                raise BadRecord("bad_label", f"a label is empty, or is over {MAX_LABEL_LENGTH} characters")
            if span.start < lines.origins[end]:
                first = bisect_right(origins, span.start) - 1
                in_message.append(Span(first, bisect_left(origins, span.end), label))
        message = tokenize(shape[start:end], layout.is_escaped)
        tokens = taught_tokens(message, in_message)
        while True:
            self._pull()
            self._miner.teach(message, layout.level, tokens)
            self._planner.forget()
            if self._push():
                return

    def _parse_batch(self, entries: list[str]) -> memoryview:
        shapes, of_line, lines, has_more_lines = find_shapes(entries)
        plans = self._learn(shapes, np.bincount(of_line).tolist())
        self._add_replaces(plans, of_line)
        if has_more_lines:
            _add_exceptions(entries, plans, of_line)
        arrays = packed(plans, of_line)
        return write_records(lines, arrays, self._times.read(entries, lines, arrays))

    def _learn(self, shapes: Sequence[str], counts: Sequence[int]) -> list[Plan]:
        """No record is written with a template that the shared store has not taken."""
        while True:
            self._pull()
            plans = self._planner.plans(shapes)
            self._miner.note_seen([plan.template for plan in plans], counts)
            if self.frozen:  # It writes nothing, not even that a template is in use.
                self._miner.changed.clear()
            if self._push():
                return plans

    def _pull(self) -> None:
        if self._shared and self._shared.pull(self._miner) and self.frozen:
            self._planner.forget()  # A line that was unmatched may have a template now.

    def _push(self) -> bool:
        if self._shared and self._miner.changed and not self._shared.push(self._miner):
            return False
        if self._miner.changed:
            self._announced = {id: ids for id, ids in self._announced.items() if id in self._miner.templates}
        self._miner.changed.clear()
        return True

    def _add_replaces(self, plans: list[Plan], of_line: np.ndarray) -> None:
        """The first line of a template after a merge lists the ids that ended."""
        for number, plan in [each for each in enumerate(plans) if each[1].template.replaces]:
            template = plan.template
            if template.replaces[-1] not in self._announced.get(template.id, ()):
                announced = self._announced.get(template.id, ())
                self._announced[template.id] = set(template.replaces)
                plans.append(
                    plan.with_members({"replaces": [id for id in template.replaces if id not in announced]})
                )
                of_line[(of_line == number).argmax()] = len(plans) - 1


def _add_exceptions(entries: Sequence[str], plans: list[Plan], of_line: np.ndarray) -> None:
    for line, entry in enumerate(entries):
        if "\n" in entry and (span := thrown(entry)):
            plans.append(plans[of_line[line]].with_last_span(span))
            of_line[line] = len(plans) - 1
