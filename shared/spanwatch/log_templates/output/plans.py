"""A plan says how to write the record of every line of one shape."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanwatch.log_templates.lines.layout import Layout, Value
from spanwatch.log_templates.mining.template import Template
from spanwatch.log_templates.output.writer import (
    DURATION,
    FIRST_SPAN_ROW,
    HEAD_PIECE,
    NO_NUMBER,
    NUMBER,
    SIZE,
    TAIL_PIECE,
    Plans,
)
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
    pieces: bytes
    sizes: bytes  # int32; of each piece

    def shifted(self, after: int, distance: int) -> "Plan":
        """A plan whose offsets beyond `after` are greater by `distance`."""
        rows = np.frombuffer(self.rows, np.int32).reshape(-1, 3).copy()
        offsets = rows[:, :2]
        offsets[offsets > after] += distance
        return Plan(self.template, self.revision, rows.tobytes(), self.pieces, self.sizes)

    def with_members(self, members: dict[str, Any]) -> "Plan":
        """A plan that writes these members too."""
        return self._with_insert(HEAD_PIECE, _encode(members)[1:-1] + b",")

    def with_last_span(self, span: dict[str, Any]) -> "Plan":
        has_spans = len(array("i", self.sizes)) > FIRST_SPAN_ROW
        return self._with_insert(TAIL_PIECE, (b"," if has_spans else b"") + _encode(span))

    def _with_insert(self, piece: int, added: bytes) -> "Plan":
        """A plan with these bytes at the start of that piece."""
        sizes = array("i", self.sizes)
        at = sum(sizes[:piece])
        sizes[piece] += len(added)
        return self._replace(pieces=self.pieces[:at] + added + self.pieces[at:], sizes=sizes.tobytes())


def make_plan(
    layout: Layout, template: Template, revision: int, members: bytes, slots: Sequence[Value]
) -> Plan:
    """`members` are the template's, as JSON with a comma after each. Slots count from the message."""
    offset = layout.message.start
    values = [(start + offset, end + offset, label, type) for start, end, label, type in slots]
    values = sorted([*values, *layout.values])
    rows = array("i", [*(layout.time or _NO_RANGE), NO_NUMBER, *(layout.stream or _NO_RANGE), NO_NUMBER])
    level = b'"level":%b,' % _encode(layout.level) if layout.level else b""
    pieces = [b'%b%b"text":"' % (level, members), b"]}\n"]
    for start, end, label, type in values[:MAX_SPANS]:
        rows.extend((start, end, _NUMBER_TYPES.get(type, NO_NUMBER)))
        pieces.append(_label_piece(label, type))
    sizes = array("i", map(len, pieces))
    return Plan(template, revision, rows.tobytes(), b"".join(pieces), sizes.tobytes())


def template_members(template: Template, is_unmatched: bool) -> bytes:
    members = _encode({"template": template.text, "template_id": template.id})[1:-1]
    return members + (b',"unmatched":true,' if is_unmatched else b",")


def packed(plans: Sequence[Plan], of_line: np.ndarray) -> Plans:
    _, _, rows, pieces, sizes = zip(*plans, strict=True)
    first_row = np.cumsum([0, *map(len, sizes)]) // np.int32().itemsize
    first_byte = np.cumsum(np.frombuffer(b"".join([bytes(4), *sizes]), np.int32), dtype=np.uint64)
    all_pieces = pieces_of([b"".join(pieces)])._replace(first=first_byte)
    return Plans(of_line, first_row, np.frombuffer(b"".join(rows), np.int32).reshape(-1, 3), all_pieces)


@lru_cache(4096)
def _label_piece(label: str, type: str) -> bytes:
    return b',"label":%b,"type":"%b","text":"' % (_encode(label), type.encode())
