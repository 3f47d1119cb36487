"""A plan says how to write the record of every line of one shape."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanwatch.log_templates.lines.layout import Layout, Value
from spanwatch.log_templates.mining.template import Template
from spanwatch.log_templates.output.writer import DURATION, NO_NUMBER, NUMBER, SIZE, Plans
from spanwatch.text.json_writing import pieces_of

MAX_SPANS = 500  # Of one record.

_NUMBER_TYPES = {"number": NUMBER, "duration": DURATION, "size": SIZE}
_NO_RANGE = (0, 0)
_encode = msgspec.json.encode


class Plan(NamedTuple):
    """Its rows and pieces are those of `writer.Plans`."""

    template: Template
    revision: int  # The template's, when the plan was made.
    rows: bytes
    pieces: tuple[bytes, ...]

    @property
    def is_current(self) -> bool:
        return self.revision == self.template.revision

    def with_members(self, members: dict[str, Any]) -> "Plan":
        """A plan that writes these members too."""
        head, *rest = self.pieces
        return self._replace(pieces=(_encode(members)[1:-1] + b"," + head, *rest))

    def with_last_span(self, span: dict[str, Any]) -> "Plan":
        head, tail, *labels = self.pieces
        return self._replace(pieces=(head, (b"," if labels else b"") + _encode(span) + tail, *labels))


def make_plan(layout: Layout, template: Template, members: bytes, slots: Sequence[Value]) -> Plan:
    """`members` are the template's, as JSON with a comma after each. Slots count from the message."""
    offset = layout.message.start
    values = [(start + offset, end + offset, label, type) for start, end, label, type in slots]
    if layout.values:
        values = sorted([*values, *layout.values])
    rows = array("i", [*(layout.time or _NO_RANGE), NO_NUMBER, *(layout.stream or _NO_RANGE), NO_NUMBER])
    level = b'"level":%b,' % _encode(layout.level) if layout.level else b""
    pieces = [b'%b%b"text":"' % (level, members), b"]}\n"]
    for start, end, label, type in values[:MAX_SPANS]:
        rows.extend((start, end, _NUMBER_TYPES.get(type, NO_NUMBER)))
        pieces.append(_label_piece(label, type))
    return Plan(template, template.revision, rows.tobytes(), tuple(pieces))


def template_members(template: Template, is_unmatched: bool) -> bytes:
    members = _encode({"template": template.text, "template_id": template.id})[1:-1]
    return members + (b',"unmatched":true,' if is_unmatched else b",")


def packed(plans: Sequence[Plan], of_line: np.ndarray) -> Plans:
    first_row = np.zeros(len(plans) + 1, np.int64)
    np.cumsum([len(plan.pieces) for plan in plans], out=first_row[1:])
    rows = np.frombuffer(b"".join([plan.rows for plan in plans]), np.int32).reshape(-1, 3)
    return Plans(
        of_line, first_row, rows, pieces_of(list(chain.from_iterable([plan.pieces for plan in plans])))
    )


@lru_cache(4096)
def _label_piece(label: str, type: str) -> bytes:
    return b',"label":%b,"type":"%b","text":"' % (_encode(label), type.encode())
