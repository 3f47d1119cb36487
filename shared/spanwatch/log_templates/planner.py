"""From a shape to its plan, through three caches: of whole shapes, of names, and of messages."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from spanwatch.log_templates.lines.layout import Layout, Range, Value
from spanwatch.log_templates.lines.reading import read_layout
from spanwatch.log_templates.lines.tokens import Message, tokenize
from spanwatch.log_templates.mining.miner import Miner
from spanwatch.log_templates.mining.slots import slot_values
from spanwatch.log_templates.mining.template import Template
from spanwatch.log_templates.name_cache import NameCache
from spanwatch.log_templates.output.plans import Plan, make_plan, template_members

_MAX_CACHED_CHARACTERS = 4_000_000  # A shape counts 100 more, and each of its spans 12.


class _MessageKey(NamedTuple):
    shape: str
    is_escaped: bool
    level: str


class _Match(NamedTuple):
    template: Template
    revision: int
    members: bytes
    slots: list[Value]


class Planner:
    def __init__(self, miner: Miner, frozen: bool) -> None:
        self._miner, self._frozen = miner, frozen
        self.forget()

    def forget(self) -> None:
        self._plans: dict[str, Plan] = {}
        self._matches: dict[_MessageKey, _Match] = {}
        self._names = NameCache(self._miner.constants)
        self._cached_characters = 0

    def plans(self, shapes: Sequence[str]) -> list[Plan]:
        """A plan for each of these different shapes. All of them are learned before the first is planned."""
        if self._cached_characters > _MAX_CACHED_CHARACTERS:
            self.forget()
        plans: list[Any] = list(map(self._plans.get, shapes))
        layouts = {}
        for index in _outdated(plans):
            if plan := self._names.plan(shapes[index]):
                plans[index] = self._cached(shapes[index], plan)
            else:
                layouts[index] = read_layout(shapes[index])
        if not layouts:
            return plans
        if not self._frozen:
            self._learn(_message_key(shapes[index], layout) for index, layout in layouts.items())
        for index in _outdated(plans):  # Learning may have changed the templates of others.
            shape = shapes[index]
            layout = layouts.get(index) or read_layout(shape)
            key = _message_key(shape, layout)
            match = self._cached_match(key) or self._match(key, tokenize(key.shape, key.is_escaped))
            slots = [] if layout.stand_in else match.slots
            plan = make_plan(layout, match.template, match.revision, match.members, slots)
            plans[index] = self._cached(shape, plan)
            if match.template.id in self._miner.templates:
                at = layout.message.start
                words = (Range(at + each.start, at + each.end) for each in slots if each.type == "word")
                self._names.add(shape, plan, words)
        return plans

    def _cached(self, shape: str, plan: Plan) -> Plan:
        self._plans[shape] = plan
        self._cached_characters += len(shape) + len(plan.rows) + 100
        return plan

    def _learn(self, keys: Iterable[_MessageKey]) -> None:
        learned: dict[_MessageKey, tuple[Message, Template, int]] = {}
        for key in keys:
            if key not in learned and not self._cached_match(key):
                message = tokenize(key.shape, key.is_escaped)
                template = self._miner.learn(message, key.level)
                learned[key] = message, template, template.revision
        for key, (message, template, revision) in learned.items():
            self._match(key, message, template if template.revision == revision else None)

    def _cached_match(self, key: _MessageKey) -> _Match | None:
        match = self._matches.get(key)
        return match if match and match.revision == match.template.revision else None

    def _match(self, key: _MessageKey, message: Message, template: Template | None = None) -> _Match:
        template = template or self._miner.match(message, key.level)
        is_unmatched = template is None
        if template is None:  # The templates are frozen, or one batch had more than they can hold.
            template = self._miner.draft(message, key.level)
        members = template_members(template, is_unmatched and self._frozen)
        match = self._matches[key] = _Match(
            template, template.revision, members, slot_values(template, message)
        )
        if is_unmatched and not self._frozen:
            template.revision += 1  # So that it is learned when it comes again.
        return match


def _message_key(shape: str, layout: Layout) -> _MessageKey:
    return _MessageKey(
        layout.stand_in or shape[layout.message.start : layout.message.end], layout.is_escaped, layout.level
    )


def _outdated(plans: Sequence[Plan | None]) -> list[int]:
    return [index for index, plan in enumerate(plans) if not plan or plan.revision != plan.template.revision]
